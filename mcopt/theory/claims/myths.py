"""Statements that sound true, each with a counterexample small enough to check by eye."""

import math

import numpy as np

from ...models.decoding import distances
from ...problems import Problem
from ..exact.proving import prove
from ..separation import separability
from .claim import Comparison, Comparisons, claim
from .codes import LECTURE_WORDS, signs
from .instances import Instance
from .kesler import perceptron
from .reductions import MIDDLE_CLASS, listing


@claim("myths")
def myth_constraint_classification(rng: np.random.Generator, C: float = 0.1) -> Comparisons:
    """It sounds true that soft constraint classification is the multiclass SVM."""
    data = Instance(np.array([[1.0], [0.0], [0.0]]), np.arange(3), C, "none")
    each, one = prove(data.problem("weston_watkins")), prove(data.problem())
    yield f"{listing(data.X, data.y)} C = {C:g}, no intercept."
    yield "It pays for each violated rival, and the multiclass SVM only for the worst."
    yield Comparison("optima", each.value, "!=", one.value)
    yield Comparison("w_0", each.coef[0, 0], "!=", one.coef[0, 0])


@claim("myths")
def myth_same_c(rng: np.random.Generator, factor: float = 1) -> Comparisons:
    """It sounds true that two classes give the binary SVM at the same C."""
    data = Instance(np.array([[-1.0], [1.0]]), np.arange(2), 0.1, "none")
    both, one = prove(data.problem()), prove(data.problem("hinge", factor * data.C))
    yield f"{listing(data.X, data.y)} C = 0.1, no intercept. The binary SVM needs 2C."
    (w_0, w_1), (w,) = both.coef[:, 0], one.coef[0]
    yield Comparison("w_1 - w_0, and the binary w", w_1 - w_0, "!=", w)


@claim("myths")
def myth_lecture_code(rng: np.random.Generator, received: str = "00010") -> Comparisons:
    """It sounds true that the lecture's code corrects one error."""
    away = distances(signs(LECTURE_WORDS), signs(received)[0], "hamming")
    yield f"Label 0 is 00000 and label 1 is 00110. One wrong bit turns either into {received}."
    yield Comparison("its distances from the two", away[0], "=", away[1])
    yield Comparison("wrong bits", away[0], "=", 1)


@claim("myths")
def myth_one_vs_all(rng: np.random.Generator, stronger: str = "one_vs_all") -> Comparisons:
    """It sounds true that one-vs-all works whenever argmax does."""
    squares = separability(*MIDDLE_CLASS).squared_margins
    yield listing(*MIDDLE_CLASS)
    yield Comparison("squared argmax margin", squares["argmax"], ">", 0)
    yield Comparison(f"squared {stronger} margin", squares[stronger], "=", 0)
    yield "The scores -x, 1/2 and x are right, but no threshold cuts out the middle class."


@claim("myths")
def myth_perceptron_intercept(rng: np.random.Generator, intercept: str = "free") -> Comparisons:
    """It sounds true that the perceptron's bound holds with a free intercept."""
    yield "The perceptron must learn an intercept, which |W| then leaves out."
    for low, high, constant in [(0, 1, 0), (3, 5, 1)]:
        data = Instance(np.array([[low], [high]], float), np.arange(2))
        hard = prove(data.problem(C=math.inf, intercept=intercept))
        R2, updates = high**2 + constant, perceptron(data.through_origin()).n_updates_
        yield listing(data.X, data.y) + " Counting the constant feature in R is no cure." * constant
        what, limit = f"updates, and 2 R^2 |W|^2 with R^2 = {R2:g}", 2 * R2 * 2 * hard.value
        yield Comparison(what, updates, ">", limit)


@claim("myths")
def myth_crammer_singer(
    rng: np.random.Generator, p: tuple[float, ...] = (0.4, 0.3, 0.3)
) -> Comparisons:
    """It sounds true that Crammer-Singer is Fisher consistent."""
    # With no features the scores are the intercept, and the objective is the conditional risk.
    risk = prove(Problem(np.zeros((len(p), 1)), range(len(p)), sample_weight=p))
    yield f"p = {p}. No class has a majority, so the best scores are all equal."
    yield Comparison(
        "least risk, and that of equal scores", risk.value, "=", sum(risk.statement.weights)
    )
    yield Comparison(
        "classes that a minimiser picks, and best ones",
        np.sum(risk.intercept == max(risk.intercept)),
        ">",
        p.count(max(p)),
    )
