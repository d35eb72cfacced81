"""The picture of Fisher consistency for three classes."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, math.sqrt(3) / 2]])


def draw(report: Any, ax: Axes | None = None) -> Axes:
    """Mark the points of a `Consistency`, and the borders between the target's best decisions."""
    if len(report.target) != 3:
        raise ValueError(f"the triangle shows three classes, not {len(report.target)}")
    ax = ax or plt.subplots(figsize=(4.2, 4), layout="constrained")[1]
    x, y = (np.array([risk.p for risk in report.risks]) @ CORNERS).T
    fails, size = report.regrets > 0, min(6000 / len(x), 30)
    ax.scatter(x[~fails], y[~fails], size / 3, "#999999", linewidths=0, label="consistent")
    ax.scatter(x[fails], y[fails], size, "#D55E00", marker="h", linewidths=0, label="fails")

    across, up = np.meshgrid(np.linspace(0, 1, 200), np.linspace(0, 1, 200))
    fine = np.stack([(1 - across) * (1 - up), across * (1 - up), up], axis=-1)
    losses, (x, y) = fine @ report.target, np.moveaxis(fine @ CORNERS, -1, 0)
    for k in np.unique(losses.argmin(axis=-1))[1:]:
        lead = np.delete(losses, k, axis=-1).min(axis=-1) - losses[..., k]
        ax.contour(x, y, lead, [0], colors="black", linewidths=0.8)
    for k in range(3):
        left, height = CORNERS[k] + [0, 0.05 if k == 2 else -0.06]
        ax.text(left, height, f"$p_{k} = 1$", ha="center", va="center", size="small")
    ax.fill(*CORNERS.T, fill=False, linewidth=0.8)
    ax.set(title=report.name, aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.1, 0.97))
    ax.legend(loc="upper right", frameon=False, fontsize="small", handletextpad=0, borderpad=0)
    ax.set_axis_off()
    return ax
