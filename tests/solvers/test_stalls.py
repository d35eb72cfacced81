"""Data that are awkward for speed. Work is counted in passes, against a tame twin's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import mcopt
from benchmarks.stalls import table
from mcopt.problems.listed import Listed
from mcopt.solvers.ascent.rerouting import rerouted
from mcopt.solvers.certifying import steering
from mcopt.solvers.certifying.certificate import Certificate
from mcopt.solvers.design import Design
from mcopt.solvers.newton import reduced, system
from mcopt.solvers.outliers import row_lengths
from mcopt.solvers.protocol import Iterate, Step
from mcopt.solvers.stopping import StoppingRule
from tests.proofs.campaign import case
from tests.solvers.test_newton import text

pytestmark = pytest.mark.filterwarnings("error::mcopt.LimitWarning")


def passes(*arguments, **options):
    return mcopt.solve(mcopt.Problem(*arguments, **options)).history[-1]["passes"]


@pytest.mark.parametrize("intercept", ["free", "penalized"])
@pytest.mark.parametrize(("loss", "K"), [("hinge", 2), ("crammer_singer", 4), ("logistic", 4)])
def test_raw_numbers_beside_categories(loss, K, intercept):
    (tame, y), raw = table(800, K), table(800, K, raw=True)[0]
    assert passes(raw, y, loss, intercept=intercept) < 5 * passes(
        tame, y, loss, intercept=intercept
    )


@pytest.mark.parametrize("K", [2, 6])
def test_a_few_documents_that_are_nearly_repeated(K):
    rng = np.random.default_rng(0)
    X = sparse.random_array((2000, 8000), density=0.005, rng=rng, format="csr") / 3.5
    y, copies = rng.integers(K, size=2000), X[:10].copy()
    copies.data *= 1 + 0.03 * rng.normal(size=copies.nnz)
    repeated = sparse.vstack([X, copies], format="csr"), np.r_[y, y[:5], (y[5:10] + 1) % K]
    options = {"loss": "hinge" if K == 2 else "crammer_singer", "C": 30}
    assert passes(*repeated, **options) < 2 * passes(X, y, **options)


@pytest.mark.parametrize(("loss", "K"), [("binary_logistic", 2), ("logistic", 5)])
def test_raw_counts_of_words_under_the_logistic_loss(loss, K):
    rng = np.random.default_rng(0)
    y, lengths = rng.integers(K, size=600), np.ceil(rng.lognormal(4, 1.3, 600)).astype(int)
    rows = np.repeat(np.arange(600), lengths)
    words = rng.zipf(1.2, len(rows)) * (1 + y[rows] * (rng.random(len(rows)) < 0.1)) % 5000
    counts = sparse.csr_array((np.ones(len(rows)), (rows, words)), (600, 5000))
    assert passes(counts, y, loss) < 5 * passes(TfidfTransformer().fit_transform(counts), y, loss)


def test_a_column_that_is_mostly_zeros_has_no_outliers_but_a_huge_cell_is_one():
    X, y = table(800, 2, raw=True)
    assert row_lengths(mcopt.binary_svm(X, y).features).max() == 1
    X = X.tolil()
    X[7, -2] = 1e12
    assert np.flatnonzero(row_lengths(mcopt.binary_svm(X, y).features) > 1).tolist() == [7]


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("rotate", [False, True])
def test_turning_the_full_columns_keeps_scores_and_penalty(rotate, intercept):
    problem = mcopt.multiclass_svm(*table(60, 3), intercept=intercept)
    design = Design.of(problem, rotate)
    U = np.random.default_rng(0).normal(size=(3, design.features.shape[1]))
    W, b = design.outward(U)
    assert design.features.is_sparse
    assert problem.scores(W, b) == pytest.approx(design.features.apply(U), abs=1e-10)
    assert np.sum(problem.inside_penalty(W, b) ** 2) == pytest.approx(np.sum(design.ridge * U**2))


@pytest.mark.parametrize(
    ("loss", "C", "most"),
    [("weston_watkins", 1e-6, 200), ("weston_watkins", 4e-4, 100), ("crammer_singer", 1e-6, 10)],
)
@pytest.mark.parametrize("uneven", [False, True])
def test_a_free_intercept_with_many_classes_at_a_tiny_C(loss, C, most, uneven):
    rng, y = np.random.default_rng(0), np.arange(240) % 80
    y[80:] = rng.integers(80, size=160) if uneven else y[80:]
    assert passes(rng.normal(size=(240, 5)), y, loss, C=C) < most


@pytest.mark.parametrize("seed", [365, 939, 1158])
def test_a_smooth_loss_that_only_creeps_is_handed_on(seed):
    """Two have collinear columns under a norm, and one has a huge cell."""
    _, X, y, options, storage = case(seed)
    assert mcopt.solve(mcopt.Problem(storage(X), y, **options), max_iter=3000).status == "optimal"


def test_rerouting_balances_the_classes_and_keeps_each_rows_total():
    rng, y = np.random.default_rng(0), np.arange(600) % 20
    own = np.eye(20)[y]
    before = rng.random(own.shape) * (rng.random(own.shape) < 0.3) * (1 - own)
    step = Step(1, 1.0, lambda: Iterate(None, None, Listed.of(before)))
    after = np.asarray(rerouted(step, y).iterate().multipliers)
    assert after.min() == 0 == (after * own).max()
    assert after.sum(axis=1) == pytest.approx(before.sum(axis=1))
    assert after.sum(axis=0) == pytest.approx(after.sum(axis=1) @ own)
    assert before.sum(axis=0) != pytest.approx(before.sum(axis=1) @ own)


@pytest.mark.parametrize("intercept", ["free", "none"])
@pytest.mark.parametrize("penalty", ["l1", mcopt.penalties.elastic_net(1, 0.1)], ids=str)
@pytest.mark.parametrize(
    ("loss", "K"),
    [("crammer_singer", 6), ("one_vs_all", 6), ("squared_weston_watkins", 6), ("hinge", 2)],
)
def test_ascent_on_the_weights_that_can_move(monkeypatch, loss, K, penalty, intercept):
    X, y = text(300, 2000, K)
    problem = mcopt.Problem(sparse.csr_array(4 * X), y, loss, penalty, intercept=intercept)
    assert reduced.suits(problem)
    ours = mcopt.solve(problem, "newton")
    monkeypatch.setattr(reduced, "suits", lambda _: False)
    assert ours.primal == pytest.approx(mcopt.solve(problem).primal, rel=2e-6)


def test_rounding_is_not_worked_against_while_the_gap_still_falls():
    certificate = Certificate(mcopt.binary_svm(np.eye(2), [0, 1]))
    rule, refined = StoppingRule(certificate, 1e-6), []
    certificate.refine = lambda tol: refined.append(certificate.gap)
    for gap in (0.1, 0.02, 0.004, 0.003, 0.003):
        certificate.primal, certificate.dual = 1.0, 1 - gap
        assert not rule.is_met(Step(1, 1.0, None, True, True))
    assert refined == pytest.approx([0.003, 0.003])


def test_steering_costs_little_where_every_column_is_stiff(monkeypatch):
    factored, qr = [], steering.linalg.qr
    monkeypatch.setattr(
        steering.linalg, "qr", lambda A, **how: factored.append(A.shape[1]) or qr(A, **how)
    )
    problem = mcopt.Problem(*text(4000, 6000, 2), "squared_hinge", "l1")
    rough = mcopt.solve(problem, max_iter=2, warn=False)
    assert not factored

    certificate = Certificate(problem)
    certificate.offer_point(rough.coef, rough.intercept)
    certificate.offer_multipliers(rough.multipliers)
    certificate.refine(1e-6, steering.LAST_CHANCE)
    assert 0 < max(factored) < 150


def low_rank(noise=0.0):
    rng, y = np.random.default_rng(0), np.arange(600) % 5
    X = (rng.normal(size=(600, 20)) + 0.4 * rng.normal(size=(5, 20))[y]) @ rng.normal(size=(20, 60))
    return X + noise * rng.normal(size=X.shape), y


def test_data_of_nearly_low_rank_keep_newtons_factor_accurate(monkeypatch):
    factors, products, factor, times = [], [], system._factor_pairs, system.LossHessian.times
    monkeypatch.setattr(system, "_factor_pairs", lambda *a: factors.append(1) or factor(*a))
    monkeypatch.setattr(system.LossHessian, "times", lambda *a: products.append(1) or times(*a))
    mcopt.solve(mcopt.Problem(*low_rank(1e-7)), "newton")
    assert len(products) < 3 * len(factors)


@pytest.mark.parametrize(
    ("noise", "offset", "scale", "width"),
    [(0, 0, 1, 20), (0, 0, 1e-15, 20), (1e-7, 0, 1, 60), (1, 1e13, 1, 60)],
)
def test_only_axes_that_hold_rounding_alone_are_dropped(noise, offset, scale, width):
    X, y = low_rank(noise)
    problem = mcopt.Problem(scale * X + offset, y, intercept="none")
    assert Design.of(problem, rotate=True).features.shape == (600, width)


def test_sparse_data_with_many_full_columns():
    rng, y = np.random.default_rng(0), np.arange(700) % 3
    numbers = rng.normal(size=(700, 300)) + 0.2 * rng.normal(size=(3, 300))[y]
    X = sparse.hstack([numbers, sparse.random_array((700, 2000), density=0.002, rng=rng)], "csr")
    for loss in ("crammer_singer", "logistic"):
        ours, dense = (mcopt.solve(mcopt.Problem(data, y, loss)) for data in (X, X.toarray()))
        assert dense.dual <= ours.primal <= dense.primal * (1 + 1e-6)


@pytest.mark.parametrize("loss", ["crammer_singer", "logistic"])
@pytest.mark.parametrize("classes", [[0], [0, 1, 2, 3]], ids=["one class", "all classes"])
def test_a_code_for_missing_in_many_rows_of_a_column(loss, classes):
    tame, y = table(800, 4)
    coded = tame.tolil()
    coded[np.flatnonzero(np.isin(y, classes))[:20], -2] = 9999
    assert passes(coded.tocsr(), y, loss) < 5 * passes(tame, y, loss)
