"""The coordinates in which the structured solvers work.

Dense rows are turned to their axes. Sparse ones lose the features that no row uses, which in a
sample of a corpus, or under hashing, are most of them.
"""

from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...problems import Features
from ...problems.structures.stacked import Joint, StackedRisk
from ..principal_axes import turned


class Design:
    """`joint` is the map in these coordinates, and `energy` each of its features' sum of squares.

    A transition counts as a feature that is 1 wherever the right labelling takes it.
    """

    def __init__(self, risk: StackedRisk) -> None:
        self.given = self.joint = joint = risk.features
        (starts, y, _, chain), X = risk.examples, joint.rows.matrix
        self.axes: Any = None
        if joint.is_sparse:
            self.energy: Any = np.bincount(X.indices, X.data**2, X.shape[1])
            if 0 < len(used := np.flatnonzero(self.energy)) < X.shape[1]:
                self.axes = sparse.eye_array(X.shape[1], format="csr")[:, used]
                self.joint = Joint(Features(X[:, used]), joint.K, chain)
                self.energy = self.energy[used]
        else:  # Only differences from the right candidate count, so a common part can go.
            X = X.copy() if chain else X - np.repeat(X[y], np.diff(starts), 0)
            X, self.axes = turned(X, False)
            self.joint = Joint(Features(X), joint.K, chain)
            self.energy = np.einsum("ij,ij->j", X, X)
        self.transitions = np.zeros((joint.extra, joint.extra))
        if chain:
            later = np.delete(np.arange(len(y)), starts[:-1])
            np.add.at(self.transitions, (y[later - 1], y[later]), 1.0)

    @classmethod
    def of(cls, risk: StackedRisk) -> "Design":
        """Made once for all the problems that share these examples."""
        derived = risk.features.rows.derived
        if cls not in derived:
            derived[cls] = cls(risk)
        return derived[cls]  # type: ignore[no-any-return]

    def inward(self, W: Floats) -> Floats:
        """The state of the user's weights."""
        if self.axes is None:
            return self.joint.state(W)
        classes, A = self.given.views(self.given.state(W))
        return self.joint.state(np.concatenate([(self.axes.T @ classes.T).T, A], axis=None)[None])

    def outward(self, state: Floats) -> Floats:
        """The user's weights."""
        if self.axes is None:
            return self.joint.weights(state)
        classes, A = self.joint.views(state)
        return np.concatenate([(self.axes @ classes.T).T, A], axis=None)[None]
