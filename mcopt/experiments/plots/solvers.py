"""Pictures of solvers' work: convergence, performance profiles and paths over C."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, NullFormatter

from ...arrays import Floats
from ...problems import Problem, validation
from ...proofs.bounds import relative_gap
from ..names import describe
from .style import add_grid, add_legend, axes, literal, style

History = Sequence[Mapping[str, Any]]
Iterates = Literal["best", "raw", "both"]

_EFFORT = {"seconds": "time (s)", "passes": "passes over the data", "iterations": "iterations"}
_FALLING = {"gap": "relative gap", "duality_gap": "relative duality gap", "primal": "objective"}
_INTERNAL = {"last_primal", "last_dual", "passes_assumed", "optimum", "solver", "tol"}
_SECOND_ORDER = "newton", "smoothing", "clarabel", "osqp", "scs"
_SMALLEST_GAP = 1e-12  # a log scale has no place for 0
_LOG_RANGE = 100  # other values get a log scale if they span this ratio


def convergence(
    runs: Any,
    x: str = "seconds",
    y: str = "gap",
    *,
    iterates: Iterates | None = None,
    optimum: float | None = None,
    title: str | Problem | None = None,
    escape: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """`y` against "seconds", "passes" or "iterations".

    runs: a `Solution`, a list of them, or a dict from names to a solution, a history, or a list
        of either. Repeats under one name are drawn as their median, with their range shaded.
    y: "gap", which is certified; "duality_gap", from the solver's own multipliers alone;
        "primal"; or the name of a callback's value.
    iterates: for the first three, the "best" so far (the default), the "raw" ones, or "both".
    optimum: measure "gap" from this value, instead of from each run's lower bound.
    title: a text, or the problem to name.
    escape: False reads `$...$` in names as mathematics.

    Gaps under 1e-12 are drawn there.
    """
    validation.one_of(x, "x", list(_EFFORT))
    if isinstance(runs, Mapping):
        named = [(name, _histories(repeats)) for name, repeats in runs.items()]
    else:
        listed = runs if isinstance(runs, Iterable) else [runs]
        named = [(run.solver, _histories(run)) for run in listed]
    points = [point for _, histories in named for history in histories for point in history]
    is_best = _is_best(points, y, iterates)

    ax, entries, counts = axes(ax), {}, set()
    for index, (name, histories) in enumerate(named):
        effort, least, middle, most = _median(histories, x, y, is_best, optimum)
        if not len(effort):
            continue
        look = style(index, markersize=4.5, markevery=0.08 if len(effort) > 12 else 1)
        (line,) = ax.step(effort, middle, where="post", **look)
        entries[line] = f"{name}{_caveat(histories) if x == 'passes' else ''}"
        counts.add(len(histories))
        if len(histories) > 1:
            band = {"color": look["color"], "alpha": 0.18, "linewidth": 0}
            ax.fill_between(effort, least, most, step="post", **band)
        if iterates == "both":
            effort, _, middle, _ = _median(histories, x, y, False, optimum)
            ax.step(effort, middle, where="post", color=look["color"], alpha=0.6, linewidth=0.6)

    label = _FALLING.get(y, literal(y, escape))
    if y == "gap" and (optimum is not None or any("optimum" in point for point in points)):
        label += " to the optimum"
    if y in _FALLING:
        label += "\n(best so far)" if is_best else "\n(raw iterates)"
    ax.set(xlabel=_EFFORT[x], ylabel=label)
    if title is not None:
        text = describe(title) if isinstance(title, Problem) else title
        ax.set_title(literal(text, escape), fontsize="medium")
    if entries:
        _set_scales(ax, is_gap=y in ("gap", "duality_gap"))
        repeats = f"{max(counts)} runs" if len(counts) == 1 else "the runs"
        notes = [f"median of {repeats},\nrange shaded"] * (max(counts) > 1)
        notes += ["thin: raw iterates"] * (iterates == "both")
        add_legend(ax, entries, "\n".join(notes) or None, escape)
    add_grid(ax)
    return ax


def _histories(runs: Any) -> list[History]:
    is_one = hasattr(runs, "history") or (len(runs) and isinstance(runs[0], Mapping))
    return [
        [{"solver": run.solver, **point} for point in run.history]
        if hasattr(run, "history")
        else run
        for run in ([runs] if is_one else runs)
    ]


def _caveat(histories: Sequence[History]) -> str:
    """What a reader must know before comparing a solver's passes with another's."""
    ends = [history[-1] for history in histories if history]
    if any(point.get("passes_assumed") for point in ends):
        return " (a pass a step, assumed)"
    if any("tol" in point for point in ends):  # a peer's, which may each skip some rows
        return " (its own iterations)"
    return " (without its linear solves)" * any(p.get("solver") in _SECOND_ORDER for p in ends)


def _is_best(points: History, y: str, iterates: Iterates | None) -> bool:
    """Check what is to be drawn, and say whether it is the best so far."""
    own = {name: None for point in points for name in point if name not in _INTERNAL}
    validation.one_of(y, "y", list(_FALLING | own))
    if iterates is not None:
        validation.one_of(iterates, "iterates", ("best", "raw", "both"))
    if y not in _FALLING and iterates in ("best", "both"):
        raise ValueError(f"{y!r} is drawn as it is: only a gap or the objective has a best so far")
    if y == "duality_gap" and all(p.get("last_dual", -math.inf) == -math.inf for p in points):
        raise ValueError("none of the solvers gave multipliers, so there is no duality gap")
    return y in _FALLING and iterates != "raw"


def _values(history: History, y: str, is_best: bool, optimum: float | None) -> Floats:
    """`y` at each checkpoint; infinite or NaN where there is none."""

    def column(name: str, otherwise: str = "") -> Floats:
        return np.array([point.get(name, point.get(otherwise)) for point in history], float)

    if y not in _FALLING:
        return column(y)
    primal = column("primal") if is_best else column("last_primal", "primal")
    if y == "primal":
        return primal
    if y == "duality_gap":
        lower = np.fmax.accumulate(column("last_dual")) if is_best else column("last_dual")
    elif optimum is not None:
        lower = np.full(len(history), optimum)
    elif is_best:
        return np.maximum(column("gap"), _SMALLEST_GAP)
    else:
        lower = column("optimum", "dual")
    return np.maximum(list(map(relative_gap, primal.tolist(), lower.tolist())), _SMALLEST_GAP)


def _median(
    histories: Sequence[History], x: str, y: str, is_best: bool, optimum: float | None
) -> Floats:
    """Rows of effort, and of the least, the median and the most that the runs show by then.

    A run keeps its last value after it ends. For the best so far, one without a value counts as
    the worst, and the median of an even number is the lower: then the curve passes each gap at the
    very time that `bench` tabulates.
    """
    curves = []
    for history in histories:
        efforts = [point.get(x) for point in history]
        curve = np.array([efforts, _values(history, y, is_best, optimum)], float)
        curve = curve[:, np.isfinite(curve).all(axis=0) & (curve[0] > 0)]
        curve = curve[:, curve[0].argsort(kind="stable")]
        if is_best:
            curve[1] = np.minimum.accumulate(curve[1])
        if is_best or curve.size:
            curves.append(curve)
    if not curves:
        return np.empty((4, 0))
    grid = np.unique(np.concatenate([curve[0] for curve in curves]))
    held = [np.append(np.inf, at)[effort.searchsorted(grid, "right")] for effort, at in curves]
    ranked = np.sort(held, axis=0)
    middle = ranked[(len(curves) - 1) // 2] if is_best else np.median(ranked, axis=0)
    shown = np.isfinite(middle if is_best else ranked[-1])
    most = np.where(np.isfinite(ranked), ranked, -np.inf).max(axis=0)
    return np.array([grid, ranked[0], middle, most])[:, shown]


def _set_scales(ax: Axes, is_gap: bool) -> None:
    (least, most), positive = ax.dataLim.intervaly, ax.dataLim.minposy
    ax.set_xscale("log")
    if is_gap or 0 < _LOG_RANGE * least <= most:
        ax.set_yscale("log")
    elif least == 0 and _LOG_RANGE * positive <= most:  # such as a distance that ends at 0
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive)))
    low, high = np.log10(ax.dataLim.intervalx)
    if np.floor(high) <= np.ceil(low):  # show two powers of ten: labels between would collide
        ax.update_datalim([[10 ** np.floor(low), 1], [10 ** np.ceil(high), 1]], updatey=False)
        ax.autoscale_view()
    ax.xaxis.set_minor_formatter(NullFormatter())


def performance_profile(
    times: Mapping[str, Sequence[float | None]], *, escape: bool = True, ax: Axes | None = None
) -> Axes:
    """For each solver, the share of problems that it solves within a factor of the fastest.

    `times` maps each solver to its time on each problem: None or infinity if it never arrived.
    `escape=False` reads `$...$` in names as mathematics.
    """
    table = np.nan_to_num(np.array(list(times.values()), float), nan=np.inf, posinf=np.inf)
    best = table.min(axis=0)
    ratios = table / np.where(np.isfinite(best), best, 1)
    end = 2 * ratios[np.isfinite(ratios)].max(initial=1)

    ax, entries = axes(ax), {}
    for index, (name, own) in enumerate(zip(times, ratios, strict=True)):
        factors = np.unique([1, *own[np.isfinite(own)], end])
        shares = (own <= factors[:, None]).mean(axis=1)
        (line,) = ax.step(factors, shares, where="post", **style(index), markersize=4.5)
        entries[line] = name
    ax.set(xscale="log", ylim=(-0.03, 1.03))
    ax.set(xlabel="time, as a multiple of the fastest solver's", ylabel="share of problems solved")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(LogFormatter())
    add_grid(ax)
    add_legend(ax, entries, escape=escape)
    return ax


def path(
    Cs: Iterable[float],
    solutions: Sequence[Any],
    show: Any = "coef",
    *,
    classes: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """What changes along `mcopt.path(problem, Cs)`.

    show: "coef" for the weights, coloured by class (the 300 largest, if there are more);
        "norm", "support", "nonzero", "primal" or "seconds"; or a function of a solution, such
        as its accuracy on test data.
    """
    Cs = np.array(list(Cs), dtype=float)
    if len(Cs) != len(solutions) or not np.isfinite(Cs).all():
        raise ValueError("a path needs one finite C for each solution")
    solutions, Cs = [solutions[place] for place in Cs.argsort()], np.sort(Cs)
    measures = {
        "norm": ("norm of the weights", lambda solution: np.linalg.norm(solution.coef)),
        "support": ("support vectors", lambda solution: len(solution.support)),
        "nonzero": ("nonzero weights", lambda solution: np.count_nonzero(solution.coef)),
        "primal": ("objective", lambda solution: solution.primal),
        "seconds": ("time (s)", lambda solution: solution.seconds),
    }
    if not callable(show) and show != "coef" and show not in measures:
        raise ValueError(f"show must be coef, {', '.join(measures)} or a function, not {show!r}")

    ax = axes(ax)
    if show == "coef":
        label, entries = "weight", {}
        sizes = np.abs(solutions[-1].coef)
        drawn = sizes >= np.sort(sizes, axis=None)[-300:][0]
        drawn &= drawn.cumsum().reshape(drawn.shape) <= 300
        for k in np.flatnonzero(drawn.any(axis=1)).tolist():
            weights = [solution.coef[k, drawn[k]] for solution in solutions]
            lines = ax.plot(Cs, weights, **style(k), markersize=3, markevery=[-1], linewidth=0.9)
            entries[lines[0]] = k if classes is None else classes[k]
        if len(sizes) > 1:
            add_legend(ax, entries, "class")
    else:
        name = getattr(show, "__name__", "value").replace("<lambda>", "value").replace("_", " ")
        label, measure = (name, show) if callable(show) else measures[show]
        ax.plot(Cs, [measure(solution) for solution in solutions], **style(0), markersize=4.5)
    ax.set(xscale="log", xlabel="C", ylabel=label)
    add_grid(ax)
    return ax
