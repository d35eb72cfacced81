"""From the scores of a code's columns to the scores of its classes."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from .base import Array, in_blocks
from .codes import all_pairs, as_code, min_distance, one_vs_all

Loss: TypeAlias = Callable[[Array], Array]
Decoding: TypeAlias = str | Loss

# Each decoding is a loss of the margin z = code[r, s] * scores[s].
DECODINGS: dict[str, Loss] = {
    "hamming": lambda z: (1 - np.sign(z)) / 2,
    "hinge": lambda z: np.maximum(1 - z, 0),
    "exponential": lambda z: np.exp(-z),
    "logistic": lambda z: np.logaddexp(0, -z),
    "loss_weighted": lambda z: np.maximum(1 - z, 0),  # averaged over the row's non-zero entries
}
# Rules that belong to one code, and the decoding whose error bound covers each.
VOTINGS = {"argmax": "hinge", "majority": "hamming", "tournament": "hamming"}


def distances(code: ArrayLike, scores: ArrayLike, decoding: Decoding = "hinge") -> Array:
    """Map n x L scores to the n x K distances `sum_s loss(code[r, s] * scores[i, s])`.

    `decoding` names the loss, or is one: a function applied to each entry of an array of margins.
    A single vector of L scores gives K distances.
    """
    book = Codebook(as_code(code))
    rows = book.check_scores(scores)
    result = in_blocks(lambda block: book.distances(block, decoding), rows, rows.shape[1])
    return result[0] if np.ndim(scores) == 1 else result


def error_bound(
    code: ArrayLike,
    scores: ArrayLike,
    labels: ArrayLike,
    decoding: Decoding = "hinge",
    sample_weight: ArrayLike | None = None,
) -> float:
    """Bound the error of decoding by `L eps / (rho loss(0))` (Allwein, Schapire and Singer).

    `labels` are row numbers of the code. The bound is infinite for a loss that does not meet the
    theorem's condition on these scores.
    """
    book = Codebook(as_code(code))
    rows, labels = book.check_scores(scores), np.asarray(labels)
    if labels.shape != (len(rows),) or not np.isin(labels, range(len(book.code))).all():
        raise ValueError("labels must give one row number of the code for each row of scores")
    terms = book.error_bounds(rows, labels.astype(int), decoding)
    weights = np.ones(len(terms)) if sample_weight is None else np.asarray(sample_weight, float)
    return float(np.average(terms[weights > 0], weights=weights[weights > 0]))


def loss_of(decoding: Decoding) -> Loss:
    """Return the loss that a decoding names or is."""
    if callable(decoding):
        return decoding
    if not isinstance(decoding, str) or decoding not in DECODINGS:
        raise ValueError(
            f"unknown decoding {decoding!r}; choose from {', '.join(DECODINGS)}, "
            "or pass a function of the margins"
        )
    return DECODINGS[decoding]


def check_rule(code: Array, rule: Decoding) -> None:
    """Refuse a decoding or voting rule that is unknown, or that cannot read this code."""
    if isinstance(rule, str) and rule in VOTINGS:
        build = one_vs_all if rule == "argmax" and code.shape[1] > 1 else all_pairs
        if not np.array_equal(code, build(len(code))):
            raise ValueError(f"the rule {rule!r} needs the {build.__name__} code")
    else:
        _apply(loss_of(rule), np.zeros((2, 3)))


def _apply(loss: Loss, margins: Array) -> Array:
    complaint = "a decoding function must map an array of margins to one loss for each entry"
    try:
        with np.errstate(over="ignore"):
            values = np.asarray(loss(margins), dtype=float)
    except TypeError as error:
        raise ValueError(f"{complaint}: {error}") from error
    if values.shape != margins.shape or np.isnan(values).any():
        raise ValueError(complaint)
    return values


class Codebook:
    """A code as two sparse sign patterns, so that decoding needs no n x K x L array."""

    def __init__(self, code: Array) -> None:
        self.code, self.used = code, np.count_nonzero(code, axis=1)

    @cached_property
    def positive(self) -> sparse.csr_array:
        """Ones where the code is +1."""
        return sparse.csr_array(self.code > 0, dtype=float)

    @cached_property
    def negative(self) -> sparse.csr_array:
        """Ones where it is -1."""
        return sparse.csr_array(self.code < 0, dtype=float)

    @cached_property
    def signs(self) -> sparse.csr_array:
        """The code itself."""
        return sparse.csr_array(self.code, dtype=float)

    def check_scores(self, scores: ArrayLike) -> Array:
        """Return scores as a finite n x L array."""
        rows, columns = np.atleast_2d(np.asarray(scores, dtype=float)), self.code.shape[1]
        if rows.ndim != 2 or rows.shape[1] != columns:
            raise ValueError(f"scores of shape {np.shape(scores)} do not fit {columns} columns")
        if not np.isfinite(rows).all():
            raise ValueError("the scores contain NaN or infinity")
        return rows

    def distances(self, scores: Array, decoding: Decoding) -> Array:
        """Return the n x K distances."""
        loss, columns = loss_of(decoding), np.ascontiguousarray(scores.T)
        total = self.positive @ _apply(loss, columns) + self.negative @ _apply(loss, -columns)
        if decoding == "loss_weighted":
            return np.asarray(total.T / np.maximum(self.used, 1))
        return np.asarray(total.T + (len(columns) - self.used) * _apply(loss, np.zeros(1)))

    def class_scores(self, scores: Array, rule: Decoding) -> Array:
        """Return scores whose argmax is the rule's choice: n x K, or n x 1 for a lone vote."""
        if rule == "exponential":
            return -self._log_exponential(scores)
        if rule not in tuple(VOTINGS):
            return -self.distances(scores, rule)
        if rule == "argmax" or scores.shape[1] == 1:
            return scores
        columns = np.ascontiguousarray(scores.T)
        if rule == "majority":  # a score of 0 is half a vote for each side
            points = (self.signs @ np.sign(columns) + self.used[:, None]) / 2
        else:
            points = _rounds_survived(columns, len(self.code))
        # Points differ by 1/2 or more, so a term below 1/4 can only break their ties.
        sums = self.signs @ columns
        return np.asarray((points + sums / (5 + 5 * np.abs(sums).max(axis=0))).T)

    def _log_exponential(self, scores: Array) -> Array:
        """Return the logarithms of the exponential distances, which cannot overflow into a tie."""
        with np.errstate(divide="ignore"):
            logs: Array = np.log(self.distances(scores, "exponential"))
        for k in np.flatnonzero(np.isinf(logs).any(axis=0)):
            rows = np.isinf(logs[:, k])
            logs[rows, k] = special.logsumexp(-self.code[k] * scores[rows], axis=1)
        return logs

    def error_bounds(self, scores: Array, labels: Array, rule: Decoding) -> Array:
        """Return for each row a non-negative number, at least 1 if the row is decoded wrongly.

        A rival at most as far as the true row forces the true row's distance up to `rho loss(0)`.
        """
        decoding = VOTINGS.get(rule, rule) if isinstance(rule, str) else rule
        loss, used = loss_of(decoding), self.used[labels]
        distance = _apply(loss, self.code[labels] * scores).sum(axis=1)
        at_zero = _apply(loss, np.zeros(1))[0]
        if decoding == "loss_weighted":
            distance = (distance - (scores.shape[1] - used) * at_zero) / np.maximum(used, 1)
            floor = self._least_opposed_share
        else:
            floor = self._rho * at_zero
            if callable(decoding):
                right, wrong = _apply(loss, scores), _apply(loss, -scores)
                convex = (right + wrong >= 2 * at_zero * (1 - 1e-12)).all()
                floor *= convex and min(right.min(), wrong.min()) >= 0
        return np.asarray(distance / floor) if floor > 0 else np.full(len(scores), np.inf)

    @cached_property
    def _rho(self) -> float:
        return min_distance(self.code)

    @cached_property
    def _least_opposed_share(self) -> float:
        """What stands for rho when distances are means: only opposed entries separate two rows."""
        opposed = (self.positive @ self.negative.T).toarray()
        share = 2 * (opposed + opposed.T) / (self.used + self.used[:, None])
        return float(share[np.triu_indices(len(share), 1)].min())


def _rounds_survived(columns: Array, n_classes: int) -> Array:
    """Play a knockout on L x n all-pairs scores: neighbours meet, and an odd last one has a bye."""
    examples = np.arange(columns.shape[1])
    rounds = np.zeros((n_classes, len(examples)))
    alive = np.broadcast_to(np.arange(n_classes)[:, None], rounds.shape)
    while len(alive) > 1:
        paired = len(alive) // 2 * 2
        j, k = alive[0:paired:2], alive[1:paired:2]
        match = j * (2 * n_classes - j - 1) // 2 + k - j - 1  # the column of the pair j < k
        alive = np.vstack([np.where(columns[match, examples] > 0, k, j), alive[paired:]])
        rounds[alive, examples] += 1
    return rounds
