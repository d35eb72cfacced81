"""Structured outputs: where the multiclass SVM sits among them, and what carries over."""

import itertools
import math
import warnings
from typing import Any

import numpy as np

from ... import learners
from ...arrays import Floats, Ints
from ...problems import structured
from ..accuracy import ROUNDING, Vacuous, radius, solved
from .claim import Comparison, Comparisons, claim, same_optimum, same_solution, same_weights
from .instances import SMALL, Instance, overlapping
from .kesler import MAX_PASSES

K, D = 3, 3  # of the chains that are drawn: classes, and features


def chains(rng: np.random.Generator, spread: float) -> tuple[list[Floats], list[Ints]]:
    """Short chains whose labels tend to repeat, with each class's rows round a unit vector."""
    y = [(i + np.cumsum(rng.random(2 + i % 3) < 0.3)) % K for i in range(15)]
    return [np.eye(D)[own] + spread * rng.normal(size=(len(own), D)) for own in y], y


def enumerated(x: Floats, y: Ints) -> tuple[Floats, int, Floats]:
    """Every labelling's features, the right one's number, and each one's wrong positions."""
    labellings = np.array(list(itertools.product(range(K), repeat=len(y))))
    onehot = np.eye(K)[labellings]
    classes = np.einsum("ztk,tj->zkj", onehot, x)
    transitions = np.einsum("ztj,ztk->zjk", onehot[:, :-1], onehot[:, 1:])
    wrong = (labellings != y).sum(axis=1)
    rows = np.hstack([part.reshape(len(wrong), -1) for part in (classes, transitions)])
    return rows, int(wrong.argmin()), wrong


@claim("structured", overlapping, size=SMALL)
def kesler_candidates(data: Instance, scale: float = 1) -> Comparisons:
    """The structured SVM whose candidates are Kesler's phi(x, k) is the multiclass SVM."""
    data = data.through_origin()
    X = [scale * np.kron(np.eye(data.K), x) for x in data.X]
    ours = solved(structured(X, data.y, "candidates", C=data.C))
    return same_solution("on candidates and multiclass", ours, solved(data.problem()))


@claim("structured", overlapping, size=SMALL)
def chains_of_one(data: Instance, cost: float = 1) -> Comparisons:
    """The structured SVM on chains of length 1 is the multiclass SVM, with no transitions."""
    data = data.through_origin()
    ours = solved(structured(data.X[:, None], data.y[:, None], "chain", C=data.C, cost=cost))
    multiclass = solved(data.problem())
    yield same_optimum("optima, on chains and multiclass", ours, multiclass)
    padded, allowed = np.r_[multiclass.coef.ravel(), np.zeros(data.K**2)], radius(multiclass)
    yield same_weights("distance of the weights", ours.coef, padded, radius(ours) + allowed)


@claim("structured")
def chain_enumeration(rng: np.random.Generator, most: float = math.inf) -> Comparisons:
    """A chain is the list of all its labellings, each costing its number of wrong positions: under
    the hinge by Viterbi's recursion, and under the logistic loss by the forward one."""
    X, y = chains(rng, 0.7)
    rows, right, wrong = zip(*map(enumerated, X, y), strict=True)
    for loss in ("hinge", "logistic"):
        listed = structured(rows, right, "candidates", loss, cost=[w.clip(0, most) for w in wrong])
        chain = structured(X, y, "chain", loss, cost=1)
        yield from same_solution(f"{loss}, by recursion and listed", solved(chain), solved(listed))


@claim("structured")
def structured_hinge_bound(rng: np.random.Generator, cost: float = 1) -> Comparisons:
    """At any weights, an example's structured hinge is at least the cost of its prediction."""
    X, y = chains(rng, 0.7)
    problem = structured(X, y, "chain", cost=cost)
    fitted, tables = solved(problem).coef, list(map(enumerated, X, y))
    for name, w in {"fitted": fitted, "small random": rng.normal(size=len(fitted)) / 100}.items():
        costs = np.array([wrong[(rows @ w).argmax()] for rows, _, wrong in tables])
        hinges = problem.risk.losses(problem.scores(*problem.point(w)))
        what = f"most by which a cost exceeds its hinge, at {name} weights"
        yield Comparison(what, (costs - hinges).max(), "<=", 0, ROUNDING * hinges.max(), "rounding")


@claim("structured")
def structured_perceptron_bound(rng: np.random.Generator, constant: float = 1) -> Comparisons:
    """On separable examples the structured perceptron makes at most R^2 |w_hard|^2 updates, where
    R bounds |phi(x, y) - phi(x, z)| and w_hard gives every wrong output a margin of 1."""
    X, y = chains(rng, 0.1)
    rows, right, _ = zip(*map(enumerated, X, y), strict=True)
    one: Any = [np.array([[0.0, 0.0], [3.0, 4.0]])], [0]  # on which the bound is met exactly
    cases = {"chains": (X, y, "chain", rows, right), "one pair": (*one, "candidates", *one)}
    for name, (X, y, structure, rows, right) in cases.items():
        reach = max(
            np.sum((own - own[k]) ** 2, axis=1).max() for own, k in zip(rows, right, strict=True)
        )
        limit = (
            constant * reach * 2 * solved(structured(rows, right, "candidates", C=math.inf)).primal
        )
        with warnings.catch_warnings(action="ignore"):  # `converged_` says whether it got there
            model = learners.Perceptron(structure=structure, max_iter=MAX_PASSES).fit(X, y)
        if not model.converged_ and model.n_updates_ <= limit:
            raise Vacuous(f"{MAX_PASSES:,} passes neither ended nor reached {limit:.3g} updates")
        yield Comparison(
            f"updates on {name}", model.n_updates_, "<=", limit, ROUNDING * limit, "rounding"
        )
