"""The result of `bench`: times to each accuracy, and the curves behind them."""

import dataclasses
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import tables
from .table import Record, Table, average, first_note, known, statuses

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .plots.solvers import Iterates

_UNNAMED = re.compile(r"problem \d+")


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
        return "warm-up (s)" if name == "warm_up" else name.replace("seconds_to_", "to ")

    def _rows(self, number: str | None = None) -> list[Record]:
        return [
            {"problem": problem, "solver": solver}
            | {
                measure: _timing(runs, solvers, gap, number or ".2g")
                for measure, gap in zip(self._measures, self.accuracies, strict=True)
            }
            | {"gap": average(runs, "gap", statistics.median)}
            | {"warm-up (s)": average(runs, "warm_up", statistics.median)}
            | {"status": statuses(runs), "note": first_note(runs)}
            for problem, solvers in self._groups(*self.KEYS).items()
            for solver, runs in solvers.items()
        ]

    def _without_status(self, row: Record, measure: str) -> Any:
        failed = row[measure] == "-" and row["status"] in ("refused", "error", "crashed")
        return row["status"] if failed else row[measure]

    def _caption(self, shown: Sequence[str], wide: bool, number: str | None = None) -> str:
        seeds, threads = map(str, self._names("seed")), sorted(set(known(self.records, "threads")))
        gaps = [name.removeprefix("to ") for name in shown if name in self._measures]
        target = f"a relative gap of {gaps[0]}" if len(gaps) == 1 else "each relative gap"
        text = f"Seconds to {target}: median (least to most) over seeds {', '.join(seeds)}."
        text += " Bold marks the least median, and a dash a gap that no run reached."
        if threads:
            counts = " or ".join(map(str, threads))
            text += f" Each solver could use {counts} thread{'s' * (threads != [1])}."
        return text

    def _notes(self) -> list[str]:
        unnamed = self._unnamed() if len(self._names("problem")) > 1 else {}
        return [*(f"{name}: {what}" for name, what in unnamed.items()), *super()._notes()]


def _timing(
    runs: Sequence[Record], rivals: dict[str, list[Record]], gap: float, number: str
) -> str:
    times, median = known(runs, accuracy_column(gap)), _time_to(runs, gap)
    if math.isinf(median):
        return f"{len(times)} of {len(runs)} runs" if times else "-"
    most = format(max(times), number) if len(times) == len(runs) else "never"
    text = format(median, number) + f" ({min(times):{number}} to {most})" * (len(runs) > 1)
    is_best = median == min(_time_to(other, gap) for other in rivals.values())
    return tables.Bold(text) if is_best else text
