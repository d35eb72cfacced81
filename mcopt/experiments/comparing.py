"""Which learner suits this data? Nested cross-validation, in two rounds of cells.

The first scores every candidate setting on the inner folds, a path of C to a cell. The second fits
each outer fold's best setting and scores it on rows that played no part in the choice.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import parallel_config

from ..io.atomic import PathLike
from ..learners.foreign import input_tags
from ..problems import validation
from ..solvers.clock import Clock
from .cells import Cell, Runner
from .comparison import Comparison
from .entrants import Entrant, Params, configured, enter, fit_batch
from .folds import Labelled, Splits, name_data, split
from .foresight import foreseeing
from .names import name_of
from .scoring import Scorer, in_parts, judge, name_scorers
from .table import Record

Trial = tuple[str, int, str]  # data, outer fold and learner


class Job(NamedTuple):
    """Candidates that differ only in C, to fit on an inner fold or, if that is None, an outer."""

    fold: int
    inner: int | None
    estimator: Any
    batch: Sequence[Params]
    scorers: Mapping[str, Scorer]

    def on(self, splits: Splits, learner: str) -> Cell:
        """The cell that does this job."""
        return Cell(_evaluate, splits, (self,), _effect if self.custom_parts() else None, learner)

    def parts(self, splits: Splits) -> tuple[Labelled, Labelled]:
        """Its training and held-out data."""
        pairwise = input_tags(configured(self.estimator, self.batch[0])).pairwise
        return splits.parts(self.fold, self.inner, pairwise)

    def custom_parts(self) -> list[str]:
        """Which options are cvxpy functions, if the estimator is one that states problems."""
        options = self.estimator.get_params() | self.batch[0]
        names = ("loss", "penalty", "constraints") if hasattr(self.estimator, "problems") else ()
        return [name for name in names if callable(options.get(name))]


def compare(
    data: Any,
    learners: Any = None,
    *,
    scoring: str | Scorer | Sequence[str | Scorer] | Mapping[str, str | Scorer] = "accuracy",
    folds: int | None = None,
    inner_folds: int = 3,
    Cs: Iterable[float] | None = None,
    kernel: Any = None,
    gammas: Iterable[float | str] | None = None,
    test: Any = None,
    scale: str | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Score learners on shuffled stratified folds that all of them share.

    data: `(X, y)`, a name or a path; a list of names; or a dict of any of these by name.
    learners: a list, or a dict by name; by default the lecture's. Each is a learner's name, a loss
        (a name, a value or a cvxpy function) or an estimator, alone or as `(learner, grid)`.
    scoring: a scikit-learn scorer or its name; or a list, or a dict by name, of which the first
        chooses the settings and ranks the learners.
    folds: 5 by default. inner_folds: those inside each training fold, on which settings are chosen.
    Cs: the values of C to choose among, for each learner that has a C and none in its grid. By
        default names and losses get 0.01, 0.1, 1, 10 and 100, and estimators keep their own.
    kernel: for names and losses, and for estimators whose `kernel` is None.
    gammas: the values to choose among, together with C, for each learner with the "rbf" or "poly"
        kernel. By default names and losses with "rbf" get 1/16, 1/4, 1, 4 and 16 times "scale".
    test: data to hold out in place of folds; a dict by name, for several data sets.
    scale: "minmax", "standard" or "maxabs", measured on the training rows of each fold.
    seed: of the folds, of learners given by name, and of each `random_state` left as None.
    out: a folder in which each cell is saved as it ends, for a later call to reuse.
    n_jobs: cells to run at once, through joblib.

    A learner that fails or kills a worker gets a row that says so. If all fail, that is an error.
    """
    seed = validation.count(seed, "seed", least=0)
    entrants, sets = enter(learners, Cs, seed, kernel, gammas), name_data(data, test)
    if folds is not None and all(held for _, held in sets.values()):
        raise ValueError("folds does not apply with test; inner_folds chooses the settings")
    folds = validation.count(5 if folds is None else folds, "folds", least=2)
    inner_folds = validation.count(inner_folds, "inner_folds", least=2)
    if scale is not None:
        validation.one_of(scale, "scale", ("minmax", "standard", "maxabs"))
    scorers = name_scorers(scoring)

    tunes = any(len(entrant.candidates) > 1 for entrant in entrants.values())
    splits = {
        name: split(name, *parts, folds, inner_folds if tunes else None, scale, seed)
        for name, parts in sets.items()
    }
    # Learners take turns, so that the first cells foretell the time of the rest.
    trials = [
        (name, fold, learner)
        for name in splits
        for fold in range(splits[name].count)
        for learner in entrants
    ]
    runner = Runner(out, n_jobs, progress)
    search = _search(trials, splits, entrants, next(iter(scorers.values())), runner)
    chosen = [entrants[trial[2]].candidates[_best(search[trial])] for trial in trials]
    cells = [
        Job(fold, None, entrants[learner].estimator, [params], scorers).on(splits[name], learner)
        for (name, fold, learner), params in zip(trials, chosen, strict=True)
    ]
    records = [
        _record(trial, params, result, search[trial], list(scorers))
        for trial, params, result in zip(trials, chosen, runner.run(cells, "testing"), strict=True)
    ]
    if all(record["score"] is None for record in records):
        raise ValueError(f"no learner could be scored. {records[0]['note']}")
    order = [*splits].index, [*entrants].index
    records.sort(key=lambda one: (order[0](one["data"]), order[1](one["learner"])))
    parts = [record.pop("parts", {}) for record in records]
    tried = [attempt for trial in trials for attempt in search[trial]]
    return Comparison([{**record, "seed": seed} for record in records], tried, list(scorers), parts)


def _search(
    trials: Sequence[Trial],
    splits: dict[str, Splits],
    entrants: dict[str, Entrant],
    scorer: Scorer,
    runner: Runner,
) -> dict[Trial, list[Record]]:
    """For each trial, a record of each candidate on each inner fold."""
    batches = {name: one.batches() for name, one in entrants.items() if len(one.candidates) > 1}
    jobs, cells = [], []
    for name, fold, learner in trials:
        entrant = entrants[learner]
        for batch in batches.get(learner, []):
            tried = [entrant.candidates[place] for place in batch]
            for inner in np.unique(splits[name].inner[fold]).tolist():
                jobs.append((name, fold, learner, inner, batch))
                job = Job(fold, inner, entrant.estimator, tried, {"score": scorer})
                cells.append(job.on(splits[name], learner))
    results = runner.run(cells, "tuning")

    search = defaultdict(list)
    for (name, fold, learner, inner, batch), result in zip(jobs, results, strict=True):
        for place, fit in zip(batch, _fits(result, len(batch)), strict=True):
            search[name, fold, learner].append(
                {"data": name, "learner": learner, "fold": fold, "inner_fold": inner}
                | {"candidate": place, "params": _plain(entrants[learner].candidates[place]), **fit}
            )
    return search


def _best(search: Sequence[Record]) -> int:
    """The candidate of best mean score. An inner fold on which none has a score is left out."""
    usable = {one["inner_fold"] for one in search if one["score"] is not None}
    totals: dict[int, float] = defaultdict(float)
    for one in search:
        if one["inner_fold"] in usable:
            totals[one["candidate"]] += -math.inf if one["score"] is None else one["score"]
    return max(sorted(totals), key=lambda place: round(totals[place], 12), default=0)


def _record(
    trial: Trial, params: Params, result: Record, search: Sequence[Record], scorers: Sequence[str]
) -> Record:
    (fit,) = _fits(result, 1)
    fits = [fit, *search]
    unscored = dict.fromkeys(["score", "accuracy", *(scorers if len(scorers) > 1 else ())])
    record = {"data": trial[0], "learner": trial[2], "fold": trial[1], **unscored, **fit}
    record |= {
        "params": _plain(params),
        "seconds": sum(one["seconds"] for one in fits),
        "fit_seconds": fit["seconds"],
        "gap": max((one["gap"] for one in fits if one["gap"] is not None), default=None),
    }
    if fit["score"] is not None and (troubled := [one for one in search if one["note"]]):
        record["note"] = fit["note"] or f"while tuning, {troubled[0]['note']}"
        if all(one["score"] is None for one in search):  # nothing was chosen
            record |= unscored | {"status": search[0]["status"]}
    return record | {"machine": result["machine"], "versions": result["versions"]}


def _plain(params: Params) -> Params:
    """Settings as numbers and text."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, int | float | str | None):
            return value
        return name if (name := name_of(value)) != type(value).__name__ else repr(value)

    return {name: plain(value) for name, value in params.items()}


def _effect(splits: Splits, job: Job) -> Any:
    """The job, with the problems that its cvxpy functions state on its rows in their place."""
    estimator = configured(job.estimator, job.batch[0])
    with warnings.catch_warnings(action="ignore"):
        problems = estimator.problems(*job.parts(splits)[0])
    estimator.set_params(**dict.fromkeys(job.custom_parts()))
    return problems, job._replace(
        estimator=estimator, batch=[{"C": one.get("C")} for one in job.batch]
    )


def _evaluate(splits: Splits, job: Job) -> Record:
    """One cell: fit a batch of candidates on one split, and score each."""
    _, inner, estimator, batch, scorers = job
    # The cells are what is spread out; Dask would also spread each one's columns.
    with warnings.catch_warnings(record=True) as caught, parallel_config("threading", n_jobs=1):
        warnings.simplefilter("always", UserWarning)
        clock = Clock()
        try:
            with clock.paused():
                train, held = job.parts(splits)
            models = fit_batch(estimator, batch, *train)
            seconds = clock.seconds() / len(batch)
            fits = [
                judge(model, scorers, *held, final=inner is None)
                for model in foreseeing(models, held[0])
            ]
        except Exception as error:
            if len(batch) > 1:  # one bad C must not take the rest of its path with it
                alone = [_evaluate(splits, job._replace(batch=[one])) for one in batch]
                return {"fits": [result["fits"][0] for result in alone], "retry": True}
            fit = _failed("error", f"{type(error).__name__}: {error}", clock.seconds())
            return {"fits": [fit], "retry": True}
    note = next((str(one.message) for one in caught if issubclass(one.category, UserWarning)), None)
    if inner is None and splits.test:
        with warnings.catch_warnings(action="ignore"):
            fits[0]["parts"] = in_parts(models[0], scorers, *held)
    return {"fits": [fit | {"seconds": seconds, "note": fit["note"] or note} for fit in fits]}


def _failed(status: str, note: str, seconds: float = 0.0) -> Record:
    blank = dict.fromkeys(["score", "accuracy", "held_out", "weights", "gap"])
    return {**blank, "status": status, "seconds": seconds, "note": note}


def _fits(result: Record, count: int) -> list[Record]:
    """A cell's record for each of its candidates, even if it never ended."""
    return result.get("fits") or [_failed("crashed", result["crashed"])] * count
