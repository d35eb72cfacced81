"""Structured problems through every interface that a problem has."""

import math
import pickle

import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.solvers import examples as baselines
from mcopt.solvers.structured import rounds
from tests.structured import examples
from tests.structured.examples import Listing, Unlisted

KINDS = ["candidates", "chain", Listing()]
kinds = pytest.mark.parametrize("structure", KINDS, ids=["candidates", "chain", "own"])
losses = pytest.mark.parametrize("loss", ["hinge", "logistic"])


def small(structure, loss="hinge", C=1.0, noise=1.0, **options):
    make = examples.lists if structure == "candidates" else examples.chains
    return mcopt.structured(*make(noise=noise), structure, loss, C, **options)


@kinds
@losses
def test_check_agrees_with_cvxpy(structure, loss):
    problem = small(structure, loss, C=0.1)
    report = mcopt.check(problem, ["auto", "subgradient"])
    assert [(row.solver, row.verdict) for row in report.rows] == [
        (name, "agrees") for name in ("clarabel", "structured", "subgradient")
    ]
    assert report.ok
    for form in ["slack"] if structure == "chain" else ["slack", "hinge", "dual"]:
        assert problem.to_cvxpy(form).solve("CLARABEL") == pytest.approx(
            report.rows[1].primal, 2e-6
        )


@losses
def test_a_chain_is_its_enumeration(loss):
    chain, own = (
        mcopt.solve(small(one, loss, cost=True), tol=1e-9) for one in ("chain", Listing())
    )
    assert chain.coef.shape == (3 * 2 + 3 * 3,)
    assert np.linalg.norm(chain.coef - own.coef) <= chain.radius + own.radius < 1e-3


@losses
def test_keslers_candidates_and_chains_of_one_are_the_multiclass_problem(loss):
    X, y = mcopt.load_data("iris")
    named = "crammer_singer" if loss == "hinge" else loss
    plain = mcopt.solve(mcopt.Problem(X, y, named, C=10, intercept="none"), tol=1e-9)
    numbers = np.unique(y, return_inverse=True)[1]
    kesler = [sparse.kron(np.eye(3), x[None]) for x in X], numbers, "candidates"
    for data in (kesler, (X[:, None], np.reshape(y, (-1, 1)), "chain")):
        solution = mcopt.solve(mcopt.structured(*data, loss, 10), tol=1e-9)
        distance = np.linalg.norm(solution.coef[:12] - plain.coef.ravel())
        assert distance <= solution.radius + plain.radius < 1e-2


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(
    ("n", "longest", "K", "C"), [(60, 12, 5, 0.1), (2, 400, 2, 1e-3), (30, 5, 37, 0.05)]
)
def test_ascent_alone_converges(monkeypatch, dense, n, longest, K, C):
    """Long stretches take the other Gram matrix, and 37 classes a second group of vectors."""
    monkeypatch.setattr(rounds, "interior_work", lambda *_: math.inf)
    X, y = examples.chains(1, max(n, 2 * K), K, 40, noise=3, longest=longest)
    for loss in ("hinge", "logistic"):
        problem = mcopt.structured(X if dense else examples.as_sparse(X), y, "chain", loss, C)
        assert mcopt.solve(problem, "structured").status == "optimal"


@kinds
@losses
def test_weights_are_repeats_and_zero_removes(structure, loss):
    X, y = examples.lists() if structure == "candidates" else examples.chains()
    weights = np.arange(len(y)) % 3
    copies = np.repeat(np.arange(len(y)), weights)
    weighted = mcopt.solve(mcopt.structured(X, y, structure, loss, sample_weight=weights))
    repeated = mcopt.structured([X[i] for i in copies], [y[i] for i in copies], structure, loss)
    assert weighted.primal == pytest.approx(mcopt.solve(repeated).primal, rel=2e-6)
    assert len(weighted.multipliers) == len(weighted.slacks) == len(y)
    assert weights[weighted.support].all()
    assert not np.any(weighted.multipliers[0])


@kinds
@losses
def test_subgradients_support_the_objective_and_estimates_average_to_them(structure, loss):
    problem, rng = small(structure, loss), np.random.default_rng(0)
    w, *others = rng.normal(size=(6, problem.shape[1]))
    g, _ = problem.subgradient(w)
    for step in (scale * other for other in others for scale in (1, 1e-4)):
        assert problem.objective(w + step) >= problem.objective(w) + g @ step - 1e-12
    each = [problem.subgradient(w, rows=[i])[0] for i in range(problem.n_given)]
    np.testing.assert_allclose(np.mean(each, axis=0), g, atol=1e-12)


@kinds
@losses
def test_a_path_and_a_warm_start(structure, loss):
    problem, Cs = small(structure, loss), [1, 0.01, 0.1]
    solutions = mcopt.path(problem, Cs)
    for C, solution in zip(Cs, solutions, strict=True):
        assert solution.primal == pytest.approx(mcopt.solve(problem.with_C(C)).primal, rel=2e-6)
    again = mcopt.solve(problem, warm_start=pickle.loads(pickle.dumps(solutions[0])))
    assert again.iterations < mcopt.solve(problem).iterations


@kinds
def test_the_baselines_run_as_users_solvers(structure):
    problem, seen = small(structure, C=0.05), []
    best = mcopt.solve(problem).primal
    solution = mcopt.solve(
        problem, baselines.frank_wolfe, callback=lambda w, b: seen.append(w.shape)
    )
    assert solution.history[-1]["last_dual"] == solution.dual  # its own multipliers prove it
    assert 0.99 * best <= solution.dual <= best <= solution.primal
    assert set(seen) == {solution.last[0].shape} == {solution.coef.shape}
    assert mcopt.solve(problem, baselines.adagrad).status == "optimal"


@pytest.mark.parametrize("structure", ["candidates", "chain"])
@losses
def test_the_subgradient_solver_is_pegasos(structure, loss):
    problem = small(structure, loss)
    w, iterates, n = np.zeros(problem.shape[1]), [], problem.n_given
    w += (start := np.random.default_rng(0).normal(size=len(w)))  # no ties
    for t in range(20 * n // 4 + 1, 22 * n // 4 + 1):  # a warm start counts as 20 passes
        iterates.append(w)
        w = w - problem.subgradient(w, rows=(4 * (t - 1) + np.arange(4)) % n)[0] / t
    for average, expected in (("last", w), ("uniform", np.mean(iterates, axis=0))):
        solver = mcopt.Subgradient("1/t", 4, average, "cyclic")
        last = mcopt.solve(problem, solver, tol=0, max_iter=2, warm_start=start).last[0]
        np.testing.assert_allclose(last, expected, atol=1e-10)


@kinds
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_hard_margin_or_a_witness(structure, solver):
    assert mcopt.solve(small(structure, C=math.inf, noise=0), solver).status == "optimal"
    problem = small(structure, C=math.inf, noise=3)
    with pytest.raises(mcopt.NotSeparableError, match="on example") as caught:
        mcopt.solve(problem, solver)
    X, y = examples.lists(noise=3) if structure == "candidates" else examples.chains(noise=3)
    pulls = []
    for x, right, entry in zip(X, y, caught.value.witness, strict=True):
        phi = Listing().features if structure != "candidates" else lambda x, z: x[z]
        pairs = enumerate(entry) if structure == "candidates" else entry
        pulls += [weight * (phi(x, right) - phi(x, z)) for z, weight in pairs]
    assert np.abs(np.sum(pulls, axis=0)).max() < 1e-14 * np.abs(pulls).max()


def test_a_rival_with_the_right_features_is_a_conflict():
    problem = mcopt.structured([np.ones((2, 3)), np.eye(3)], [0, 1], "candidates", C=math.inf)
    with pytest.raises(mcopt.NotSeparableError, match="on example 0 "):
        mcopt.solve(problem)


@losses
def test_nothing_to_learn(loss):
    for X, optimum in (([np.ones((1, 2))] * 3, 0), ([np.zeros((2, 2))] * 3, 3)):
        for given in (X, examples.as_sparse(X)):
            solution = mcopt.solve(mcopt.structured(given, [0] * 3, "candidates", loss))
            assert solution.status == "optimal"
            assert solution.primal == pytest.approx(
                optimum * (1 if loss == "hinge" else math.log(2))
            )


class Greedy(Listing):
    """Ignores the transitions, and the cost."""

    def argmax(self, x, w, y=None):
        return (x @ w[:6].reshape(3, 2).T).argmax(axis=1).tolist()


class Shy(Listing):
    """Never finds anything wrong, which only a list of the outputs can show."""

    def argmax(self, x, w, y=None):
        return super().argmax(x, w) if y is None else y


def test_an_inexact_argmax_is_shown_up():
    with pytest.raises(
        ValueError, match=r"not exact: for example \d it returned \[.*but the output"
    ):
        mcopt.solve(small(Greedy()))
    assert mcopt.solve(small(Shy())).dual <= mcopt.solve(small(Listing())).primal
    for structure in (Greedy(), Shy()):
        report = mcopt.check(small(structure), "auto")
        assert not report.ok
        assert any("not exact" in finding for finding in report.sections[0].findings)


def test_a_structure_without_outputs():
    problem = small(Unlisted(), C=0.1)
    report = mcopt.check(problem, "auto")
    assert report.ok
    assert "cannot take a structure without `outputs`" in report.sections[0].findings[0]
    with pytest.raises(ValueError, match="without `outputs`"):
        problem.to_cvxpy()
    with pytest.raises(ValueError, match="needs `outputs`"):
        small(Unlisted(), "logistic")


def test_bench_takes_it(tmp_path):
    problem = small("chain", C=0.1)
    options = {"seeds": 1, "tol": 1e-3, "progress": False, "out": tmp_path}
    runs = mcopt.bench(problem, ["auto", "newton", "sklearn"], **options)
    assert [record["status"] for record in runs.records] == ["optimal", "refused", "refused"]
    assert runs.records[1]["note"] == "cannot take structured outputs"


def test_it_prints_as_its_mathematics():
    text = repr(small("chain", sample_weight=np.arange(8)))
    assert text.startswith("Structured SVM on chains, soft margin: 7 examples")
    assert "|w|^2 / 2 + C sum_i u_i xi_i" in text
    assert "w . phi(x_i, y_i) - w . phi(x_i, z) >= cost(y_i, z) - xi_i" in text
    assert "xi" not in repr(small(Listing(), C=math.inf))
    assert "cost" not in repr(small("candidates", "logistic"))
    assert (
        r"\log \sum_z \exp(w \cdot \phi(x_i, z) + " in small("chain", "logistic", cost=2).to_latex()
    )


def test_a_long_chain_is_proved_despite_its_rounding():
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.random(5000) < 0.2) % 3
    X = np.eye(3)[y] + rng.normal(size=(len(y), 3))
    for loss in ("hinge", "logistic"):
        assert mcopt.solve(mcopt.structured([X], [y], "chain", loss), tol=2e-8).status == "optimal"


def test_a_chains_statement_grows_in_proportion_to_its_length():
    def size(length):
        problem = mcopt.structured([np.ones((length, 2))], [np.arange(length) % 3], "chain")
        return sum(rule.size for rule in problem.to_cvxpy().constraints)

    assert size(40) - size(20) == 20 * (3 * 3 + 3)


@losses
def test_unused_features_get_no_weight_and_change_nothing(loss):
    X, y = examples.chains()
    wide = [sparse.csr_array(np.insert(x, [0, 1, 1, 2], 0.0, axis=1)) for x in X]
    ours, narrow = (mcopt.solve(mcopt.structured(rows, y, "chain", loss)) for rows in (wide, X))
    W, A = np.split(ours.coef, [3 * 6])
    assert not W.reshape(3, 6)[:, [0, 2, 3, 5]].any()
    used = np.r_[W.reshape(3, 6)[:, [1, 4]].ravel(), A]
    assert np.linalg.norm(used - narrow.coef) <= ours.radius + narrow.radius
    again = mcopt.solve(mcopt.structured(wide, y, "chain", loss), warm_start=ours)
    assert again.iterations <= 2
