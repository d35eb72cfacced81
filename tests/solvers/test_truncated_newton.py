"""The methods for smooth losses, against the general Newton method and plain NumPy."""

import numpy as np
import pytest
from scipy import sparse, special

import mcopt
from mcopt.solvers import truncated_newton
from mcopt.solvers.newton import method
from mcopt.solvers.truncated_newton import by_gram
from mcopt.solvers.truncated_newton.descent import Descent
from mcopt.solvers.truncated_newton.losses import risk_at
from mcopt.solvers.truncated_newton.model import Model
from mcopt.solvers.truncated_newton.products import Products
from tests.solvers.test_newton import blobs, text

pytestmark = pytest.mark.filterwarnings("error::mcopt.LimitWarning")
WIDTHS = [1, 2, 8, 9, 16, 17, 33, 40]


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("number", [np.float32, np.float64])
def test_products_at_every_width_of_vector(storage, number):
    rng, close = np.random.default_rng(0), {"abs": 1e3 * float(np.finfo(number).eps)}
    for K, (n, d) in zip(WIDTHS, [(5, 3), (300, 9), (13, 270), (601, 7)] * 2, strict=True):
        X = (rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.5)).astype(number)
        W, pull = (rng.normal(size=(size, K)).astype(number) for size in (d, n))
        products = Products(storage(X), K)
        assert products.apply(W) == pytest.approx(X @ W, **close)
        assert products.adjoint(pull) == pytest.approx(X.T @ pull, **close)
        assert products.adjoint(pull, squared=True) == pytest.approx(X.T**2 @ pull, **close)


@pytest.mark.parametrize("number", [np.float32, np.float64])
@pytest.mark.parametrize("K", WIDTHS[1:])
def test_the_softmax_has_its_value_slope_and_hessian(number, K):
    rng, y = np.random.default_rng(K), np.arange(50) % K
    S, T, caps = 3 * rng.normal(size=(50, K)), rng.normal(size=(50, K)), rng.random(50) + 0.1
    table = mcopt.Problem(S, y, "logistic", sample_weight=caps).risk.table
    risk, p = risk_at(table, S.astype(number)), special.softmax(S, axis=1)
    close = {"abs": 100 * float(np.finfo(number).eps)}
    value = caps @ (special.logsumexp(S, axis=1) - S[np.arange(50), y])
    assert risk.value == pytest.approx(value, rel=close["abs"])
    assert risk.pull == pytest.approx(caps[:, None] * (np.eye(K)[y] - p), **close)
    assert risk.curvature == pytest.approx(caps[:, None] * p * (1 - p), **close)
    curved = caps[:, None] * p * (T - np.sum(p * T, axis=1, keepdims=True))
    out = np.empty((50, K), number)
    assert risk.curve(slice(None), T.astype(number), out) == pytest.approx(curved, **close)


def not_needed(*_, **__):
    raise AssertionError("the general method was called")


def without(monkeypatch, owner, name, replacement, problem, **options):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, replacement)
        return mcopt.solve(problem, **options)


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("penalty", ["l2", "l1", mcopt.penalties.elastic_net(0.5, 2)], ids=str)
@pytest.mark.parametrize(
    ("loss", "data"),
    [
        ("logistic", text(300, 900, 5)),
        ("logistic", blobs(600, 6, 4, 0.3)),
        ("logistic", (sparse.csr_array((FULL := blobs(600, 6, 4, 0.3))[0]), FULL[1])),
        ("binary_logistic", text(300, 900, 2)),
        ("binary_logistic", blobs(1200, 12, 2, 0.3)),
        ("squared_hinge", blobs(1200, 12, 2, 0.3)),
    ],
    ids=["text", "dense", "sparse but full", "binary text", "binary", "squared hinge"],
)
def test_it_needs_no_help_and_agrees_with_the_general_method(
    monkeypatch, loss, data, penalty, intercept
):
    weights = 1 + np.arange(len(data[1])) % 3
    problem = mcopt.Problem(*data, loss, penalty, 3, intercept=intercept, sample_weight=weights)
    ours = without(monkeypatch, method, "steps", not_needed, problem)
    general = without(monkeypatch, truncated_newton, "suits", lambda *_: False, problem)
    assert ours.iterations < 25
    assert ours.dual <= general.primal <= ours.primal * (1 + 1e-6)
    assert mcopt.solve(problem, warm_start=ours).iterations <= 1
    if penalty != "l2":
        assert np.mean((ours.coef == 0) == (general.coef == 0)) > 0.9


def queries(n, K):
    """Short unit rows: common words, and a few that belong to the class."""
    rng, y = np.random.default_rng(0), np.arange(n) % K
    words = np.c_[
        rng.zipf(1.3, (n, 5)) % 500, 500 + 4 * y[:, None] + rng.zipf(1.5, (n, 2)) % 8
    ].ravel()
    X = sparse.csr_array((np.ones(7 * n), (np.repeat(np.arange(n), 7), words)))
    return sparse.csr_array(X / sparse.linalg.norm(X, axis=1)[:, None]), y


@pytest.mark.parametrize("C", [1, 10])
def test_l1_is_not_thrown_by_classes_that_start_improbable(monkeypatch, C):
    problem = mcopt.Problem(*queries(3000, 100), "logistic", "l1", C)
    assert without(monkeypatch, method, "steps", not_needed, problem).iterations < 25


@pytest.mark.parametrize(
    ("storage", "gram_costs"), [(np.array, 0), (np.array, np.inf), (sparse.csr_array, np.inf)]
)
@pytest.mark.parametrize("K", [1, 3])
def test_descent_minimises_the_damped_model(monkeypatch, storage, gram_costs, K):
    monkeypatch.setattr(Descent, "_gram_in_sweeps", lambda *_: gram_costs)
    rng, n, d = np.random.default_rng(K), 80, 12
    X = np.c_[rng.random((n, d - 1)) * (rng.random((n, d - 1)) < 0.4), np.ones(n)]
    X[:, 1] = X[:, 0] * (1 + 0.05 * rng.random(n))  # a valley
    loss = "logistic" if K > 1 else "binary_logistic"
    table, S = mcopt.Problem(X, np.arange(n) % max(K, 2), loss).risk.table, rng.normal(size=(n, K))
    features, classes = np.divmod(np.flatnonzero(rng.random(d * K) < 0.8), K)
    w, pull = rng.normal(size=(2, len(features))) * [features % 2, 1 + 0 * features]
    l1, l2, factors = 0.3 * (features < d - 1), np.full(len(w), 0.01), np.full(len(w), 0.1)
    model = Model(features, classes, w, pull, l1, l2).damped(factors)
    descent = Descent(Products(storage(X), K))
    new, change = descent.minimise(model, risk_at(table, S.copy()), 1e-10)

    step = np.zeros((d, K))
    step[features, classes] = new - w
    assert change == pytest.approx(X @ step, abs=1e-8)
    p = special.softmax(S, axis=1) if K > 1 else special.expit(S)
    curved = p * (change - np.sum(p * change, axis=1, keepdims=True))
    slope = model.pull - (X.T @ curved)[features, classes] - model.l2 * new
    assert 0 < np.count_nonzero(new) < len(new)
    assert slope == pytest.approx(np.where(new, l1 * np.sign(new), slope.clip(-l1, l1)), abs=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_a_face_is_solved_without_the_weights_that_reach_zero(seed):
    rng, m = np.random.default_rng(seed), 60
    A = rng.normal(size=(90, m))
    H, l1, l2 = A.T @ A, 5.0 * (np.arange(m) > 2), np.full(m, 0.1)
    start, first_pull = 0.1 * rng.normal(size=m), 10 * rng.normal(size=m)
    model = Model(np.arange(m), np.zeros(m, int), start, first_pull, l1, l2)
    weights, pull = start.copy(), first_pull.copy()
    by_gram._solve_face(H, model, weights, pull)
    assert 10 < np.count_nonzero(weights) < m - 10
    assert (weights * start * l1 >= 0).all()
    assert pull == pytest.approx(first_pull - H @ (weights - start))
    slope = pull - l1 * np.sign(weights) - l2 * weights
    assert slope[weights != 0] == pytest.approx(0, abs=1e-9)


def test_wide_dense_data_need_no_gram_matrix(monkeypatch):
    monkeypatch.setattr(by_gram.ByGram, "minimise", not_needed)
    problem = mcopt.Problem(*blobs(400, 300, 10, 0.1), "logistic", "l1")
    assert without(monkeypatch, method, "steps", not_needed, problem).iterations < 25


@pytest.mark.parametrize("tol", [1e-3, 1e-6, 1e-11])
@pytest.mark.parametrize("shape", [(2000, 8, 5), (300, 60, 20), (40, 500, 3)], ids=str)
def test_dense_logistic_in_either_precision(monkeypatch, shape, tol):
    problem = mcopt.Problem(*blobs(*shape, 0.4), "logistic")
    solution = without(monkeypatch, method, "steps", not_needed, problem, tol=tol)
    assert solution.history[-1]["passes"] < 250


def test_where_it_ends_short_the_general_method_goes_on(monkeypatch):
    problem = mcopt.Problem(*blobs(2000, 8, 5), "logistic")
    assert (
        without(monkeypatch, truncated_newton.ridge, "PATIENCE", 1, problem, tol=1e-12).gap <= 1e-12
    )
