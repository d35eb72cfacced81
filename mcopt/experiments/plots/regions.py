"""Decision regions, with margins and support vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from scipy import sparse

from ...models.base import Array, in_blocks
from .classifiers import as_classifier, class_numbers, scores_of
from .style import add_legend, axes, literal, style

MAX_FEATURES = 2000
_GRID = 300


def decision_regions(
    model: Any,
    X: Any,
    y: Any,
    *,
    margins: bool = True,
    support: bool = True,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Shade each point of the plane by the class that `model` predicts, under the data.

    model: any fitted classifier, or a `Solution`.
    margins: dash the curves where the best score leads the next by 1, if there are scores.
    support: ring the support vectors, if the model has any. X must then be its training data.

    With over two features the picture is a slice through the mean, onto which the data is
    projected. For a linear model of two or three classes the slice loses nothing.
    """
    fitted, (model, classes) = model, as_classifier(model, y)
    columns, width = getattr(X, "columns", None), np.shape(X)[-1]
    if np.ndim(X) != 2 or np.shape(X)[0] != len(y):
        raise ValueError(f"X must have a row for each of {len(y)} labels, not shape {np.shape(X)}")
    if width > MAX_FEATURES:
        raise ValueError(
            f"decision regions take at most {MAX_FEATURES:,} features, not {width:,}; "
            "plots.margins takes any number"
        )
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)
    origin, basis, names = _plane(model, X, columns)
    points = (X - origin) @ basis.T
    across, up = np.meshgrid(*map(_span, points.T))

    def on_grid(function: Callable[[Any], Array]) -> Array:
        def at(block: Array) -> Array:
            rows = origin + block @ basis
            if columns is not None and hasattr(model, "feature_names_in_"):
                import pandas as pd

                return function(pd.DataFrame(rows, columns=columns))
            return function(rows)

        grid = np.column_stack([across.ravel(), up.ravel()])
        return in_blocks(at, grid, width).reshape(across.shape)

    ax = axes(ax, (6.4, 4.6))
    winner = on_grid(lambda rows: class_numbers(classes, model.predict(rows)))
    tints = 0.8 + 0.2 * np.array([to_rgb(style(k)["color"]) for k in range(len(classes))])
    box = (across.min(), across.max(), up.min(), up.max())
    ax.imshow(tints[winner], extent=box, origin="lower", aspect="auto")
    for k in np.unique(winner)[1:]:
        ax.contour(across, up, winner == k, [0.5], colors="0.25", linewidths=0.8)

    entries: dict[Any, object] = {}
    for k, name in enumerate(classes):
        look = style(k, linestyle="", markersize=5 if len(X) < 500 else 3)
        own = points[np.asarray(y) == name].T
        (dots,) = ax.plot(*own, **look, markeredgecolor="white", markeredgewidth=0.4)
        entries[dots] = name
    if margins and hasattr(model, "decision_function"):
        lead = on_grid(lambda rows: np.diff(np.sort(scores_of(model, rows))[:, -2:])[:, 0])
        if lead.min() < 1 - 1e-9 and lead.max() > 1:
            ax.contour(across, up, lead, [1], colors="0.25", linewidths=0.8, linestyles="dashed")
            entries[Line2D([], [], color="0.25", linewidth=0.8, linestyle="--")] = "margin 1"
    rows = getattr(fitted, "support_", getattr(fitted, "support", None)) if support else None
    if rows is not None and len(rows):
        if np.max(rows) >= len(X):
            raise ValueError("X is not the training data, so pass support=False")
        size = 80 if len(X) < 500 else 30
        rings = ax.scatter(
            points[rows, 0], points[rows, 1], s=size, c="none", edgecolors="k", linewidths=0.6
        )
        entries[rings] = "support vector"
    ax.set(xlabel=literal(names[0]), ylabel=literal(names[1]), xlim=box[:2], ylim=box[2:])
    if width == 1:
        ax.set_yticks([])
    if legend:
        add_legend(ax, entries)
    return ax


def _plane(model: Any, X: Array, columns: Any) -> tuple[Array, Array, list[str]]:
    """The plane to draw: its origin, its two directions and their names."""
    width = X.shape[1]
    if width <= 2:
        names = [f"feature {j + 1}" for j in range(width)] if columns is None else list(columns)
        return np.zeros(width), np.eye(2, width), [*names, ""]
    origin = X.mean(axis=0)
    directions = _leading(X - origin)
    coef = getattr(model, "coef_", getattr(model, "coef", None))
    if isinstance(coef, np.ndarray) and coef.shape[1:] == (width,):
        # Predictions change only along differences of the classes' weights.
        directions = np.vstack([_leading(coef - coef.mean(axis=0) * (len(coef) > 1)), directions])
    basis = np.linalg.qr(np.vstack([directions, np.eye(2, width)]).T).Q[:, :2].T
    return origin, basis, [f"direction {j} of a slice through {width} features" for j in (1, 2)]


def _leading(matrix: Array) -> Array:
    """Up to two principal directions of the rows."""
    _, sizes, directions = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(directions[sizes > 1e-9 * sizes[0]][:2])


def _span(values: Array) -> Array:
    room = 0.1 * np.ptp(values) or 1.0
    return np.linspace(values.min() - room, values.max() + room, _GRID)
