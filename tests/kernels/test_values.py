"""Kernel values and their products, against 50-digit arithmetic."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.problems.kernels import loops
from mcopt.proofs.rounding import UNIT

KERNELS = [
    {"kernel": "rbf", "gamma": 0.7},
    {"kernel": "rbf", "gamma": 1e-6},
    {"kernel": "poly", "gamma": 0.3, "degree": 4, "coef0": 1.5},
    {"kernel": "linear"},
]


def exact_gram(X, kernel, gamma=1, degree=1, coef0=0):
    rows = np.vectorize(Decimal)(X)
    if kernel == "rbf":
        distances = ((rows[:, None] - rows) ** 2).sum(axis=2)
        return np.vectorize(Decimal.exp)(-Decimal(gamma) * distances)
    return (Decimal(gamma) * (rows @ rows.T) + Decimal(coef0)) ** degree


def awkward(is_sparse):
    """Near twins, an empty row, and a column with a large offset."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(21, 40)) * (rng.random((21, 40)) < 0.1)
    X[1], X[2] = X[0] * (1 + 1e-9), 0
    X[10:, 5] += 1e7
    return X, sparse.csr_array(X) if is_sparse else X


def test_exponential_keeps_its_stated_error():
    t = np.r_[0, 10 ** np.linspace(-20, 3, 1500), np.random.default_rng(0).random(1500) * 3]
    values = t.copy()
    loops.exponentials(values, -1.0)
    errors = [abs(Decimal(v) - (-Decimal(x)).exp()) for v, x in zip(values, t, strict=True)]
    assert values[0] == 1
    assert max(errors) < loops.EXP_ROUNDINGS * UNIT / 2


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("options", KERNELS, ids=str)
def test_products_and_norms_keep_their_stated_error(options, is_sparse):
    X, given = awkward(is_sparse)
    problem = mcopt.multiclass_svm(given, np.arange(21) % 3, **options)
    gram, rng = problem.features, np.random.default_rng(1)
    A = rng.normal(size=(3, 21)) * 1e6
    A[:, 1] = -A[:, 0]
    with localcontext(prec=60):
        G, exact = exact_gram(X, **options), np.vectorize(Decimal)(A)
        errors = abs(G @ exact.T - np.vectorize(Decimal)(gram.apply(A))).astype(float)
        assert (errors <= gram.error * np.outer(gram.norms, abs(A) @ gram.norms)).all()
        for V in A, A * (1 + 1e-7 * rng.normal(size=A.shape)), rng.normal(size=A.shape):
            gram.apply(A)  # whose product a point near it reuses
            exact = np.vectorize(Decimal)(V)
            half = ((exact @ G) * exact).sum() / 2
            size = ((abs(V) @ gram.norms) ** 2).sum()
            assert 0 <= Decimal(problem.penalty.upper(V)) - half <= 1e-10 * size
    assert np.allclose(gram.whole(), G.astype(float), rtol=1e-9, atol=1e-10)


def test_no_answer_depends_on_what_the_cache_holds():
    X, y = mcopt.load_data("wine", scale="minmax")
    A = np.random.default_rng(0).normal(size=(3, len(y)))
    grams = [mcopt.multiclass_svm(X, y, kernel="rbf", cache_size=s).features for s in (1e-3, 1)]
    grams[1].apply(A * (np.arange(len(y)) % 3 == 0))
    assert np.array_equal(grams[0].apply(A), grams[1].apply(A))
    assert np.array_equal(*(gram.block(np.arange(0, len(y), 3)) for gram in grams))
    assert len(grams[0].cache.store.kept) == 125
