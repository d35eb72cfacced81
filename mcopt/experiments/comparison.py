"""The result of `compare`: mean scores, which of them differ, and ranks over the data sets."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from .. import tables
from ..problems import validation
from . import significance
from .significance import DECIMALS, LEVEL, PairTest, Ranking
from .table import PLAIN, Record, Style, Table, average, first_note, known, statuses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CORRECTED_T = "a paired t-test corrected for overlapping folds"
_MCNEMAR = "McNemar's exact test"
_BLOCK_T = "a paired t-test on blocks of the test rows"
_STOPPED_SHORT = "†"


@dataclass(repr=False, eq=False)
class Comparison(Table):
    """What `compare` found: a record for each data set, learner and fold.

    `search` has a record for each setting tried on each inner fold.
    `parts` has, for each record on a given test set, what its paired tests need.
    """

    search: list[Record]
    scorers: Sequence[str]
    parts: list[Record]

    KEYS = "data", "learner"
    ALIASES: ClassVar = {"params": "most chosen", "seconds": "time (s)", "gap": "worst gap"}
    SPREAD = True

    @property
    def scoring(self) -> str:
        """The name of the scorer that chose the settings, and that ranks the learners."""
        return self.scorers[0]

    @property
    def summary(self) -> list[Record]:
        """A record for each data set and learner. If any of its folds failed, it has no score."""
        summary, p = [], self._against_best(self.scoring)[0]
        for data, learners in self._groups(*self.KEYS).items():
            for learner, folds in learners.items():
                scored = folds if self._scores(folds, self.scoring) else []
                chosen = known(scored, "params")
                one: Record = {"data": data, "learner": learner, "scoring": self.scoring}
                one["score"], one["std"] = _mean_and_std(known(scored, "score"))
                one["accuracy"] = average(scored, "accuracy")
                for name in self.scorers if len(self.scorers) > 1 else ():
                    one[name], one[f"{name}_std"] = _mean_and_std(self._scores(folds, name))
                summary.append(
                    one
                    | {"p": p[data, learner]}
                    | {"params": max(chosen, key=chosen.count, default=None)}
                    | {"weights": max(known(folds, "weights"), default=None)}
                    | {"seconds": average(scored, "seconds")}
                    | {"gap": max(known(folds, "gap"), default=None)}
                    | {"status": statuses(folds), "note": first_note(folds), "folds": folds}
                )
        return summary

    @property
    def ranks(self) -> pd.DataFrame:
        """A row for each learner, best first, with its mean rank over the data sets.

        `firsts` counts those on which no other beats it. `p` is Nemenyi's, against the best rank.
        """
        ranking = self._ranking(self.scoring)
        columns = {
            "learner": self._names("learner"),
            "mean_rank": ranking.mean,
            "firsts": (ranking.ranks == ranking.ranks.min(axis=1, keepdims=True)).sum(axis=0),
            "p": ranking.pairwise("nemenyi")[ranking.mean.argmin()],
        }
        return pd.DataFrame(columns).sort_values("mean_rank", kind="stable", ignore_index=True)

    @property
    def friedman(self) -> float:
        """The p-value of Friedman's test that the learners rank alike over the data sets."""
        return self._ranking(self.scoring).friedman

    @property
    def pairs(self) -> pd.DataFrame:
        """A row for each two learners: wins and losses over the data sets, and two p-values.

        Both are corrected for the number of pairs: Nemenyi's, and Wilcoxon's by Holm's method.
        """
        ranking, names = self._ranking(self.scoring), self._names("learner")
        nemenyi, wilcoxon = ranking.pairwise("nemenyi"), ranking.pairwise("wilcoxon")
        ranks = ranking.ranks.T
        return pd.DataFrame(
            {"learner": names[a], "other": names[b]}
            | {"wins": (ranks[a] < ranks[b]).sum(), "losses": (ranks[a] > ranks[b]).sum()}
            | {"nemenyi": nemenyi[a, b], "wilcoxon": wilcoxon[a, b]}
            for a, b in itertools.combinations(ranking.mean.argsort(kind="stable"), 2)
        )

    def plot(self, *, escape: bool = True, ax: "Axes | None" = None) -> "Axes":
        """Each learner's mean score and standard deviation, over the scores of its folds."""
        from .plots.classifiers import fold_scores

        scores = {
            data: {name: self._scores(folds, self.scoring) for name, folds in learners.items()}
            for data, learners in self._groups(*self.KEYS).items()
        }
        return fold_scores(scores, self.scoring, escape=escape, ax=ax)

    def critical_difference(
        self, test: PairTest = "nemenyi", *, escape: bool = True, ax: "Axes | None" = None
    ) -> "Axes":
        """Mean ranks on a line, with a bar under each group that `test` cannot tell apart."""
        from .plots.ranks import rank_diagram

        validation.one_of(test, "test", ("nemenyi", "wilcoxon"))
        if not self._is_ranked:
            raise ValueError("ranks need at least two data sets and two learners")
        ranking, names = self._ranking(self.scoring), self._names("learner")
        ruler = ranking.critical_difference if test == "nemenyi" else None
        title = (
            f"Mean rank by {self.scoring} on {ranking.n} data sets\nFriedman p = "
            f"{ranking.friedman:.2g}; {'Nemenyi' if ruler else 'Wilcoxon-Holm'} at {LEVEL:.0%}"
        )
        return rank_diagram(names, ranking.mean, ranking.alike(test), ruler, title, escape, ax)

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same results, with other names for learners, data sets or the settings' values."""

        def settings(one: Record) -> Record:
            params = {k: names.get(value, value) for k, value in one["params"].items()}
            return one | {"params": params}

        records = [settings(one) for one in super().renamed(names).records]
        search = [settings(one) for one in self._renamed(self.search, names)]
        return dataclasses.replace(self, records=records, search=search)

    def _take(self, places: Sequence[int]) -> Self:
        records, parts = ([whole[at] for at in places] for whole in (self.records, self.parts))
        return dataclasses.replace(self, records=records, parts=parts)

    @property
    def _measures(self) -> Sequence[str]:
        return self.scorers

    @property
    def _on_request(self) -> Sequence[str]:
        return [name for name in ("std", "accuracy") if name not in self.scorers]

    @property
    def _is_ranked(self) -> bool:
        return min(len(self._names(key)) for key in self.KEYS) > 1

    def _heading(self, name: str) -> str:
        return self.scoring if name == "score" else super()._heading(name)

    def _scores(self, folds: Sequence[Record], scorer: str) -> list[float]:
        """The score of every fold, or of none."""
        scores = known(folds, "score" if scorer == self.scoring else scorer)
        return scores if len(scores) == len(known(folds, "score")) == len(folds) else []

    def _means(self, scorer: str) -> np.ndarray:
        """By data set and learner; NaN for a failure."""
        rows = self._groups(*self.KEYS).values()
        means = [[_mean_and_std(self._scores(f, scorer))[0] for f in row.values()] for row in rows]
        return np.array(means, float).round(DECIMALS)

    def _ranking(self, scorer: str) -> Ranking:
        return Ranking(self._means(scorer))

    def _against_best(self, scorer: str) -> tuple[dict[tuple[str, str], float | None], set[str]]:
        """Each learner's p-value against the best on each data set, and the tests that gave them.

        It is 1 for a learner whose mean is the best, and None where there is no test.
        """
        parts = {
            (one["data"], one["learner"]): own.get(scorer)
            for one, own in zip(self.records, self.parts, strict=True)
        }
        p: dict[tuple[str, str], float | None] = dict.fromkeys(parts)
        tests, groups = set(), self._groups(*self.KEYS)
        for (data, learners), means in zip(groups.items(), self._means(scorer), strict=True):
            if np.isnan(means).all():
                continue
            best = list(learners)[np.nanargmax(means)]
            for (learner, folds), mean in zip(learners.items(), means, strict=True):
                if mean == np.nanmax(means):
                    p[data, learner] = 1.0
                elif not math.isnan(mean):
                    scores = self._scores(folds, scorer), self._scores(learners[best], scorer)
                    test, p[data, learner] = _test(*scores, parts[data, learner], parts[data, best])
                    tests.add(test)
                    if test == _CORRECTED_T and scores == _accuracies(folds, learners[best]):
                        p[data, learner] = max(
                            p[data, learner] or 0, _least_p(folds, learners[best])
                        )
        return p, tests

    def _rows(self, style: Style = PLAIN) -> list[Record]:
        number = style.number or ".4f"
        rows, p = [], {scorer: self._against_best(scorer)[0] for scorer in self.scorers}
        for one in self.summary:
            row = {"data": one["data"], "learner": one["learner"]}
            for scorer in self.scorers:
                row[scorer] = None
                if scores := self._scores(one["folds"], scorer):
                    text = _plus_or_minus(_mean_and_std(scores)[: 1 + style.spread], number)
                    is_bold = (p[scorer][one["data"], one["learner"]] or 0) >= LEVEL
                    row[scorer] = tables.Bold(text) if is_bold else text
            row |= {name: _plus_or_minus([one[name]], number) or None for name in self._on_request}
            chosen = ", ".join(
                f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
                for name, value in (one["params"] or {}).items()
            )
            rows.append(
                row
                | {"p": one["p"] if len(self._names("learner")) > 1 else None}
                | {"most chosen": chosen or None, "weights": one["weights"]}
                | {"time (s)": one["seconds"], "worst gap": one["gap"]}
                | {"status": None if one["status"] == "ok" else one["status"], "note": one["note"]}
            )
        return rows

    def _without_status(self, row: Record, measure: str) -> Any:
        cell, status = row[measure], row["status"] or ""
        if cell is None:
            return next((word for word in ("crashed", "error") if word in status), "-")
        is_short = "limit" in status and measure in self.scorers
        return type(cell)(cell + _STOPPED_SHORT) if is_short else cell

    def _last_row(self, measure: str) -> tuple[str, Sequence[Any]] | None:
        if measure not in self.scorers or not self._is_ranked:
            return None
        ranking = self._ranking(measure)
        alike = ranking.alike()[ranking.mean.argmin()] & (ranking.friedman < LEVEL)
        cells = zip(ranking.mean, alike, strict=True)
        return "mean rank", [(tables.Bold if bold else str)(f"{rank:.2f}") for rank, bold in cells]

    def _caption(self, shown: Sequence[str], wide: bool, style: Style) -> str:
        scorers, summary = [name for name in shown if name in self.scorers], self.summary
        tests = set().union(*(self._against_best(scorer)[1] for scorer in scorers))
        sentences = []
        if scorers:
            unit = ", in per cent" * (style.number or "").endswith("%")
            spread = f": mean{' ± standard deviation' * style.spread} over the folds"
            spread *= bool(known(summary, "std"))
            sentences.append(f"Held-out {' and '.join(scorers)}{unit}{spread}.")
            names = " or ".join(sorted(tests - {""}))
            others = f", and those that {names} cannot tell from it at {LEVEL:.0%}" * bool(names)
            sentences.append(f"Bold marks the best{others}.")
            sentences += ["Some scores have no paired test."] * ("" in tests)
        sentences += [f"p is against the best {self.scoring}."] * ("p" in shown)
        sentences += ["Time is a fold's, tuning included."] * ("time (s)" in shown)
        if "status" not in shown and scorers and any("limit" in one["status"] for one in summary):
            sentences.append(f"{_STOPPED_SHORT} marks a fit that stopped short of its tolerance.")
        if wide and self._is_ranked:
            sentences += map(self._about_ranks, scorers)
        return " ".join(sentences)

    def _about_ranks(self, scorer: str) -> str:
        ranking = self._ranking(scorer)
        test = "Friedman's test" if ranking.k > 2 else "the sign test"
        text = f"For the ranks by {scorer}, {test} gives p = {ranking.friedman:.2g}"
        if ranking.friedman >= LEVEL:
            return f"{text}, so they show no difference."
        return f"{text}, and Nemenyi's critical difference is {ranking.critical_difference:.2f}."

    def _appendix(self) -> tuple[list[Record], list[str]]:
        if not self._is_ranked:
            return [], []
        rows = self.ranks.rename(columns={"mean_rank": "mean rank"}).to_dict("records")
        return rows, [self._about_ranks(self.scoring)]


def _mean_and_std(scores: Sequence[float]) -> tuple[Any, float | None]:
    mean = math.fsum(scores) / len(scores) if scores else None
    return mean, float(np.std(scores, ddof=1)) if len(scores) > 1 else None


def _plus_or_minus(values: Sequence[float | None], number: str) -> str:
    return " ± ".join(format(one, number).rstrip("%") for one in values if one is not None)


def _accuracies(*learners: Sequence[Record]) -> tuple[list[float], ...]:
    return tuple(known(folds, "accuracy") for folds in learners)


def _least_p(folds: Sequence[Record], others: Sequence[Record]) -> float:
    """McNemar's p-value if the rows by which one learner leads were all that the two differ on.

    A lead of one row on every fold has no spread, which a t-test would take for certainty.
    """
    pairs = zip(folds, others, strict=True)
    lead = sum((one["accuracy"] - other["accuracy"]) * one["held_out"] for one, other in pairs)
    return significance.sign_test(round(abs(lead)), 0)


def _test(
    scores: Sequence[float], best_scores: Sequence[float], parts: Any, best_parts: Any
) -> tuple[str, float | None]:
    """The paired test that the evidence allows, and its p-value."""
    if len(scores) > 1:
        return _CORRECTED_T, significance.paired_t(scores, best_scores, overlap=True)
    if parts is None or best_parts is None:
        return "", None
    if isinstance(parts, list):
        return _BLOCK_T, significance.paired_t(parts, best_parts, overlap=False)
    right, best = int(parts, 16), int(best_parts, 16)
    wins, losses = (right & ~best).bit_count(), (best & ~right).bit_count()
    return _MCNEMAR, significance.sign_test(wins, losses)
