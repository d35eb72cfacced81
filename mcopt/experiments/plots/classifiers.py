"""Pictures of a classifier's scores, margins and coding matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from ...margins import margins as margins_of
from ...models import LinearPredictor
from ...models.base import Array
from ...models.codes import as_code, min_distance
from .style import COLOURS, add_grid, add_legend, axes, literal, style


def as_classifier(model: Any, labels: Any = None) -> tuple[Any, Array]:
    """Something that predicts, and its classes. A `Solution` takes its classes from `labels`."""
    if hasattr(model, "held"):
        raise ValueError("a kernel's Solution has no rows to predict from; plot an estimator")
    if not hasattr(model, "predict") and hasattr(model, "coef"):
        classes = np.arange(max(len(model.coef), 2)) if labels is None else np.unique(labels)
        model = LinearPredictor(classes, model.coef, model.intercept)
    for name in ("classes_", "classes"):
        if hasattr(model, name):
            return model, np.asarray(getattr(model, name))
    raise ValueError(f"a plot needs a fitted classifier or a Solution, not {type(model).__name__}")


def scores_of(model: Any, X: Any) -> Array:
    """The n x K class scores. Two classes that share one score f get -f/2 and f/2."""
    if not hasattr(model, "decision_function"):
        raise ValueError(f"{type(model).__name__} has no decision_function, so it has no scores")
    scores = np.array(model.decision_function(X), dtype=float)
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def class_numbers(classes: Array, labels: Any) -> Array:
    """The place of each label among the classes."""
    places = {label: place for place, label in enumerate(classes.tolist())}
    try:
        return np.array([places[label] for label in np.asarray(labels).tolist()])
    except KeyError as error:
        raise ValueError(f"the label {error} is not one of the model's classes") from None


def class_scores(
    model: Any, x: Any, label: Any, *, classes: Any = None, ax: Axes | None = None
) -> Axes:
    """One example's score for each class, and its margin: the true label's less the best other.

    `model` is a fitted classifier, or a `Solution`, whose `classes` are by default 0, 1, 2...
    """
    model, classes = as_classifier(model, classes)
    is_row = sparse.issparse(x) or hasattr(x, "columns")
    (scores,) = scores_of(model, x if is_row and x.ndim == 2 else np.reshape(x, (1, -1)))
    K, true = len(classes), class_numbers(classes, [label])[0]
    rival = int(np.where(np.arange(K) == true, -np.inf, scores).argmax())

    ax = axes(ax)
    bars = ax.bar(range(K), scores, 0.7, color="0.85", edgecolor="black", linewidth=0.6)
    bars[true].set(facecolor=COLOURS[0])
    bars[rival].set(facecolor=COLOURS[1], hatch="//")
    edge, ends = K - 0.3, scores[[true, rival]]
    ax.hlines(ends, [true, rival], edge, colors="black", linestyles="dashed", linewidths=0.8)
    arrow = {"arrowstyle": "<->", "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", (edge, ends[0]), (edge, ends[1]), arrowprops=arrow)
    ax.text(edge + 0.02 * K, ends.mean(), f"margin\n{ends[0] - ends[1]:.3g}", va="center")
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_xticks(range(K), [literal(name) for name in classes], rotation=90 if K > 10 else 0)
    ax.set(xlabel="class", ylabel="score", xlim=(-0.6, edge + 0.2 * K))
    add_legend(ax, {bars[true]: "true label", bars[rival]: "best other"})
    return ax


def margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A histogram of the multiclass margins, for data of any width. Below 0 is a mistake."""
    model, classes = as_classifier(model, y)
    values = margins_of(scores_of(model, X), class_numbers(classes, y))

    ax = axes(ax)
    edges = MaxNLocator(40).tick_values(min(values.min(), 0), max(values.max(), 1))
    entries: dict[Any, str] = {}
    for name, rows, colour, hatch in [
        ("right", values > 0, COLOURS[0], ""),
        ("wrong or tied", values <= 0, COLOURS[1], "////"),
    ]:
        ax.hist(values[rows], list(edges), facecolor=colour, hatch=hatch)
        entries[Patch(facecolor=colour, hatch=hatch)] = f"{name} ({rows.sum():,})"
    entries[ax.axvline(1, color="black", linestyle="--", linewidth=1)] = "margin 1"
    ax.set(xlabel="margin: the true label's score less the best other", ylabel="examples")
    add_grid(ax)
    add_legend(ax, entries)
    return ax


def code_matrix(code: Any, classes: Any = None, *, ax: Axes | None = None) -> Axes:
    """A coding matrix of -1, 0 and +1, or that of a fitted decomposition."""
    if hasattr(code, "code_"):
        code, classes = code.code_, code.classes_ if classes is None else classes
    matrix = as_code(code)
    K, L = matrix.shape
    if classes is not None and len(classes) != K:
        raise ValueError(f"the code has {K} rows, but there are {len(classes)} classes")

    ax = axes(ax, (min(3.5 + 0.3 * L, 10), min(1.5 + 0.25 * K, 8)))
    shades = {"-1": COLOURS[1], "0 (left out)": "#F2F2F2", "+1": COLOURS[0]}
    small = max(K, L) <= 40
    ax.pcolormesh(
        np.arange(L + 1) - 0.5,
        np.arange(K + 1) - 0.5,
        matrix,
        cmap=ListedColormap(list(shades.values())),
        clim=(-1, 1),
        edgecolors="white" if small else "none",
        linewidth=0.5,
        rasterized=not small,
    )
    if small:
        for row, column in np.argwhere(matrix):
            sign, ink = ("+", "white") if matrix[row, column] > 0 else ("\N{MINUS SIGN}", "black")
            ax.text(column, row, sign, color=ink, ha="center", va="center", fontsize="small")
    shown = range(0, K, 1 + K // 32)
    ax.set_yticks(shown, [literal(k if classes is None else classes[k]) for k in shown])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="binary problem", ylabel="class", ylim=(K - 0.5, -0.5))
    ax.set_title(f"least row distance {min_distance(matrix):g}")
    used = {name: shade for name, shade in shades.items() if name[0] != "0" or not matrix.all()}
    add_legend(ax, {Patch(facecolor=shade, edgecolor="0.5"): name for name, shade in used.items()})
    return ax


def fold_scores(
    scores: Mapping[str, Mapping[str, Sequence[float]]],
    scoring: str,
    *,
    escape: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """`scores[data][learner]`, as a faint mark for each fold, with their mean and deviation."""
    learners = list(next(iter(scores.values())))
    ax = axes(ax, (6.8, 1.2 + len(learners) * (0.25 + 0.13 * len(scores))))
    entries: dict[Any, str] = {}
    for index, (data, own) in enumerate(scores.items()):
        look = style(index, linestyle="")
        for row, folds in enumerate(own.values()):
            if len(folds):
                height = row + 0.7 * ((index + 0.5) / len(scores) - 0.5)
                spread = np.std(folds, ddof=1) if len(folds) > 1 else None
                ax.plot(folds, [height] * len(folds), "|", color=look["color"], alpha=0.5)
                ax.errorbar(np.mean(folds), height, xerr=spread, **look)
        entries[Line2D([], [], **look)] = data
    ax.set_yticks(range(len(learners)), [literal(name, escape) for name in learners])
    ax.set(xlabel=literal(scoring, escape), ylim=(len(learners) - 0.5, -0.5))
    add_grid(ax)
    add_legend(ax, entries, escape=escape)
    return ax
