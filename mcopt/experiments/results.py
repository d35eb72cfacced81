"""The result of `bench`: times to each accuracy, and the curves behind them."""

import dataclasses
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .. import tables
from .significance import LEVEL, paired_t
from .table import PLAIN, Record, Style, Table, average, first_note, known, statuses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .plots.solvers import Iterates

_UNNAMED = re.compile(r"problem \d+")
_MEDIANS = "gap", "warm_up", "seconds", "passes", "primal"


def _short(gap: float) -> str:
    return np.format_float_scientific(gap, trim="-", exp_digits=1)


def accuracy_column(gap: float) -> str:
    """The name of the column that holds the time to this gap."""
    return f"seconds_to_{_short(gap)}"


def _time_to(runs: Sequence[Record], gap: float) -> float:
    """The median time, in which a run that never arrived counts as endless."""
    return float(statistics.median_low(run[accuracy_column(gap)] or math.inf for run in runs))


@dataclass(repr=False, eq=False)
class Benchmark(Table):
    """What `bench` found: a record for each problem, solver and seed.

    `histories` has each record's checkpoints, as in `Solution.history`, but with `gap` measured
    from `optimum`, the best lower bound of any run.
    """

    histories: list[list[Record]]
    accuracies: Sequence[float]

    KEYS = "problem", "solver"
    ALIASES: ClassVar = {"warm_up": "warm-up (s)", "seconds": "time (s)"}
    SPREAD = False

    def plot(
        self,
        x: str | None = None,
        y: str | None = None,
        *,
        iterates: "Iterates | None" = None,
        problem: str | None = None,
        title: str | None = None,
        escape: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """`plots.convergence` for one problem. With several and no other choice, their `profile`.

        x: "seconds", "passes" or "iterations".
        y: "gap" to the optimum, "duality_gap", "primal", or the name of a callback's value.
        iterates: "best" so far, "raw" or "both".
        """
        from .plots.solvers import convergence

        names = self._names("problem")
        if len(names) > 1 and not any((x, y, iterates, problem)):
            return self.profile(title=title, escape=escape, ax=ax)
        if problem is None and len(names) == 1:
            problem = names[0]
        if problem is None or problem not in names:
            raise ValueError(f"problem must be one of {', '.join(names)}")
        curves: dict[str, list[list[Record]]] = {}
        for record, history in zip(self.records, self.histories, strict=True):
            if record["problem"] == problem:
                curves.setdefault(record["solver"], []).append(history)
        title = self._unnamed().get(problem, problem) if title is None else title
        return convergence(
            curves, x or "seconds", y or "gap", iterates=iterates, title=title, escape=escape, ax=ax
        )

    def profile(
        self,
        accuracy: float | None = None,
        *,
        title: str | None = None,
        escape: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The performance profile of the times to one of the `accuracies`, by default `tol`."""
        from .plots.solvers import performance_profile
        from .plots.style import literal

        accuracy = min(self.accuracies) if accuracy is None else accuracy
        if accuracy not in self.accuracies:
            raise ValueError(f"accuracy must be one of {', '.join(map(_short, self.accuracies))}")
        times = {
            solver: [_time_to(runs, accuracy) for runs in problems.values()]
            for solver, problems in self._groups("solver", "problem").items()
        }
        ax = performance_profile(times, escape=escape, ax=ax)
        count = len(self._names("problem"))
        usual = f"{count} problem{'s' * (count > 1)}, median times to a gap of {_short(accuracy)}"
        ax.set_title(usual if title is None else literal(title, escape), fontsize="medium")
        return ax

    def _unnamed(self) -> dict[str, str]:
        """What each problem is that has only a number."""
        numbered = [one for one in self.records if _UNNAMED.fullmatch(one["problem"])]
        return {one["problem"]: one["objective"] for one in numbered}

    def _take(self, places: Sequence[int]) -> Self:
        records = [self.records[place] for place in places]
        histories = [self.histories[place] for place in places]
        return dataclasses.replace(self, records=records, histories=histories)

    @property
    def _measures(self) -> Sequence[str]:
        return [f"to {_short(gap)}" for gap in self.accuracies]

    def _heading(self, name: str) -> str:
        return super()._heading(name).replace("seconds_to_", "to ")

    @property
    def _on_request(self) -> Sequence[str]:
        return "time (s)", "passes", "primal", "threads"

    def _rows(self, style: Style = PLAIN) -> list[Record]:
        return [
            {"problem": problem, "solver": solver}
            | {
                measure: _timing(runs, solvers, gap, style)
                for measure, gap in zip(self._measures, self.accuracies, strict=True)
            }
            | {self._heading(name): average(runs, name, statistics.median) for name in _MEDIANS}
            | {"threads": average(runs, "threads", max)}
            | {"status": statuses(runs), "note": first_note(runs)}
            for problem, solvers in self._groups(*self.KEYS).items()
            for solver, runs in solvers.items()
        ]

    def _without_status(self, row: Record, measure: str) -> Any:
        failed = row[measure] == "-" and row["status"] in ("refused", "error", "crashed")
        return row["status"] if failed else row[measure]

    def _caption(self, shown: Sequence[str], wide: bool, style: Style) -> str:
        seeds, threads = self._names("seed"), sorted(set(known(self.records, "threads")))
        gaps = [name.removeprefix("to ") for name in shown if name in self._measures]
        target = f"a relative gap of {gaps[0]}" if len(gaps) == 1 else "each relative gap"
        if not gaps:
            text = f"Medians over seeds {', '.join(map(str, seeds))}."
        elif len(seeds) == 1:
            text = f"Seconds to {target}, with seed {seeds[0]}. Bold marks the least."
        else:
            text = (
                f"Seconds to {target}: median{' (least to most)' * style.spread} over seeds "
                f"{', '.join(map(str, seeds))}. Bold marks the least, and those that a paired "
                f"t-test on log times cannot tell from it at {LEVEL:.0%}."
            )
        text += " A dash is a gap that no run reached." * bool(gaps)
        if threads:
            counts = " or ".join(map(str, threads))
            text += f" Each solver could use {counts} thread{'s' * (threads != [1])}."
        return text

    def _notes(self) -> list[str]:
        unnamed = self._unnamed() if len(self._names("problem")) > 1 else {}
        return [*(f"{name}: {what}" for name, what in unnamed.items()), *super()._notes()]


def _timing(
    runs: Sequence[Record], rivals: dict[str, list[Record]], gap: float, style: Style
) -> str:
    times, median = known(runs, accuracy_column(gap)), _time_to(runs, gap)
    if math.isinf(median):
        return f"{len(times)} of {len(runs)} runs" if times else "-"
    number, is_whole = style.number or ".2g", len(times) == len(runs)
    text = format(median, number)
    if style.spread and len(runs) > 1:
        text += f" ({min(times):{number}} to {format(max(times), number) if is_whole else 'never'})"
    elif not is_whole:
        text += f" ({len(times)} of {len(runs)} runs)"
    best = min(rivals.values(), key=lambda other: _time_to(other, gap))
    is_bold = median == _time_to(best, gap) or _are_alike(runs, best, gap)
    return tables.Bold(text) if is_bold else text


def _are_alike(runs: Sequence[Record], best: Sequence[Record], gap: float) -> bool:
    """Whether the seeds on which the best arrived leave it in doubt that it is the faster.

    Times vary by factors, so the test is on their logarithms.
    """
    name = accuracy_column(gap)
    pairs = [(one[name], other[name]) for one, other in zip(runs, best, strict=True) if other[name]]
    if len(runs) == 1 or not all(own for own, _ in pairs):
        return False
    own, least = np.log(pairs).T
    return len(pairs) == 1 or paired_t(own, least, overlap=False) >= LEVEL
