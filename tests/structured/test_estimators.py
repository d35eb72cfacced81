"""The structured estimators, their files, and bad input."""

import math
import pickle

import numpy as np
import pytest
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import mcopt
from tests.structured import examples
from tests.structured.examples import Listing


@pytest.mark.parametrize("structure", ["candidates", "chain", Listing()])
@pytest.mark.filterwarnings("ignore:the perceptron stopped")
def test_it_clones_pickles_and_cross_validates(structure):
    X, y = (
        examples.lists(n=18, noise=0)
        if structure == "candidates"
        else examples.chains(n=18, noise=0.1)
    )
    for model, grid in (
        (mcopt.StructuredClassifier(structure), {"C": [1, 10]}),
        (mcopt.Perceptron(structure=structure, max_iter=20), {"average": [False, True]}),
    ):
        with pytest.raises(NotFittedError):
            model.predict(X)
        search = GridSearchCV(model, grid, cv=2, error_score="raise").fit(X, y)
        assert search.best_score_ > 0.7
        best = pickle.loads(pickle.dumps(search.best_estimator_))
        assert best.score(X, y) > 0.9
        assert np.array_equal(clone(best).fit(X, y).coef_, best.coef_)


@pytest.mark.parametrize("names", [[3, 5, 9], ["a", "b", "c"], [("B", 1), ("B", 2), ("I", 1)]])
def test_a_chain_predicts_the_best_labelling_in_the_users_labels(names):
    X, y = examples.chains(n=20)
    labelled = [[names[k] for k in z] for z in y]
    model = mcopt.StructuredClassifier("chain", "logistic").fit(X, labelled)
    best = [Listing().argmax(x, model.coef_) for x in X]
    assert [z.tolist() for z in model.predict(X)] == [[names[k] for k in z] for z in best]
    assert model.score(X, labelled) == pytest.approx(
        np.mean(np.concatenate(best) == np.concatenate(y))
    )
    for x, marginals in zip(X, model.predict_proba(examples.as_sparse(X)), strict=True):
        outputs = Listing().outputs(x)
        chances = special.softmax([Listing().features(x, z) @ model.coef_ for z in outputs])
        np.testing.assert_allclose(marginals, np.tensordot(chances, np.eye(3)[outputs], 1))


@pytest.mark.parametrize("structure", ["candidates", "chain"])
def test_models_save_and_load(structure, tmp_path):
    X, y = examples.lists() if structure == "candidates" else examples.chains()
    y = y if structure == "candidates" else ["".join("abc"[k] for k in z) for z in y]
    model = mcopt.StructuredClassifier(structure, loss="logistic").fit(X, y)
    mcopt.save(model, tmp_path / "model")
    loaded = mcopt.load(tmp_path / "model")
    assert loaded.score(X, y) == model.score(X, y)
    for method in ("predict", "predict_proba", "decision_function"):
        assert all(map(np.array_equal, getattr(loaded, method)(X), getattr(model, method)(X)))


def test_a_users_structure_is_not_saved(tmp_path):
    model = mcopt.StructuredClassifier(Listing(), C=0.01).fit(*examples.chains())
    with pytest.raises(ValueError, match="predicts through Listing"):
        mcopt.save(model, tmp_path / "model")


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.filterwarnings("ignore:the perceptron stopped")
def test_the_structured_perceptron_extends_the_multiclass_one(average):
    X, y = mcopt.load_data("wine", scale="minmax")
    y, options = np.unique(y, return_inverse=True)[1], {"average": average, "max_iter": 5}
    plain = mcopt.Perceptron(intercept="none", **options).fit(X, y)
    kesler = mcopt.Perceptron(structure="candidates", **options)
    chain = mcopt.Perceptron(structure="chain", **options)
    for model in (
        kesler.fit([np.kron(np.eye(3), x) for x in X], y),
        chain.fit(X[:, None], y[:, None]),
    ):
        assert model.n_updates_ == plain.n_updates_
        np.testing.assert_allclose(model.coef_[:39], plain.coef_.ravel(), atol=1e-12)


ROWS, LABELS = [np.eye(2), np.ones((2, 2))], [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("structure", "x", "label", "message"),
    [
        ("chain", [[1, 2], [3]], [0, 1], "example 2 must be rows of numbers"),
        ("chain", [["a", "b"]], [0], "example 2 must be rows of numbers"),
        ("chain", np.zeros((0, 2)), [], "example 2 is empty"),
        ("chain", [], [], "example 2 is empty"),
        ("chain", [1, 2], [0], "example 2 must be a matrix with a row for each position"),
        ("chain", np.eye(3), [0, 1, 0], "example 2 has 3 features, but example 0 has 2"),
        ("chain", np.eye(2), [0], "example 2 has 2 positions in X, but 1 labels"),
        ("chain", np.eye(2), 0, "example 2 needs a label for each position"),
        ("chain", np.eye(2), [0, None], "example 2 has missing labels"),
        ("chain", np.eye(2), [0, math.nan], "example 2 has missing labels"),
        ("chain", np.eye(2), [0, "a"], "example 2 has missing labels, or ones that cannot be"),
        ("chain", [[0, math.nan]], [0], "example 2 has NaN"),
        ("chain", sparse.csr_array([[0, math.inf]]), [0], "example 2 has NaN or infinity"),
        ("chain", [[0, 1e200]], [0], "example 2 has the value 1e\\+200"),
        ("candidates", np.zeros((0, 2)), 0, "example 2 is empty"),
        ("candidates", np.eye(2), 2, "one of example 2's 2 candidates"),
        ("candidates", np.eye(2), -1, "one of example 2's 2 candidates"),
        ("candidates", np.eye(2), 0.5, "one of example 2's 2 candidates"),
        (Listing(2), np.eye(3), [0, 1, 0], "for example 2 .* not length 8"),
        (Listing(2), np.full((1, 2), math.nan), [0], "for example 2 .* NaN"),
    ],
)
def test_a_bad_example_is_named(structure, x, label, message):
    y = [0, 1] if structure == "candidates" else LABELS
    with pytest.raises(ValueError, match=message):
        mcopt.StructuredClassifier(structure).fit([*ROWS, x], [*y, label])


class Offset(Listing):
    def cost(self, y, other):
        return super().cost(y, other) + 1


@pytest.mark.parametrize(
    ("y", "structure", "options", "message"),
    [
        ([0], "candidates", {}, "X has 2 examples, but y has 1"),
        ([0, 1], "tree", {}, "'candidates', 'chain'"),
        (LABELS, Listing, {}, "an instance of a mcopt.Structure"),
        (LABELS, "chain", {"loss": "squared"}, "'hinge', 'logistic'"),
        (LABELS, "chain", {"loss": "logistic", "C": math.inf}, "needs a hinge loss"),
        (LABELS, "chain", {"cost": np.ones((2, 2))}, "the right label must cost 0"),
        (LABELS, Offset(2), {}, "example 0 costs 1; subtract"),
        ([[0, 0], [0, 0]], "chain", {}, "at least two classes"),
        ([0, 1], "candidates", {"cost": [[0, 1], [1, 2]]}, "example 1 costs 2; subtract"),
        ([0, 1], "candidates", {"cost": [[0, 1], [1]]}, "example 1 has 2 candidates, but its cost"),
        ([0, 1], "candidates", {"cost": [[0, 1], [0, 0]], "C": math.inf}, "a positive cost"),
    ],
)
def test_bad_options(y, structure, options, message):
    with pytest.raises(ValueError, match=message):
        mcopt.structured(ROWS, y, structure, **options)


def test_bad_examples_to_predict_or_score():
    model = mcopt.StructuredClassifier("chain").fit(ROWS, LABELS)
    with pytest.raises(ValueError, match="example 1 has 3 features, but the model takes 2"):
        model.predict([np.eye(2), np.eye(3)])
    with pytest.raises(ValueError, match="example 1 has 2 positions, but 3 labels"):
        model.score(ROWS, [[0, 1], [0, 1, 0]])


def test_a_problem_keeps_its_own_copy():
    X, y = examples.chains()
    problem, w = mcopt.structured(X, y, "chain"), np.arange(15.0)
    before = problem.objective(w)
    X[0][:], y[0][:] = 7, 2
    assert problem.objective(w) == before


def test_a_perceptron_gives_up_on_many_inseparable_examples_unless_told_to_go_on():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(10_000, 2, 2)), rng.integers(2, size=(10_000, 2))
    with pytest.warns(mcopt.LimitWarning, match="in 11 passes .* a greater patience"):
        mcopt.Perceptron(structure="chain").fit(X, y)
    with pytest.warns(mcopt.LimitWarning, match="max_iter=30 passes"):
        mcopt.Perceptron(structure="chain", max_iter=30, patience=30).fit(X, y)
    with pytest.warns(mcopt.LimitWarning, match="max_iter=1000 passes"):
        mcopt.Perceptron(structure="chain").fit(X[:50], y[:50])


def test_hashed_features_that_no_row_uses_change_no_score_and_take_no_room(tmp_path):
    X, y = examples.chains(n=12, noise=0.1)
    wide = [sparse.hstack([sparse.csr_array((len(x), 2**16)), x], format="csr") for x in X]
    narrow, model = (mcopt.StructuredClassifier(tol=1e-10).fit(rows, y) for rows in (X, wide))
    mcopt.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < model.coef_.nbytes / 100
    loaded = mcopt.load(tmp_path / "model").predictor
    assert np.array_equal(loaded.coef, model.coef_)
    scores = np.vstack(loaded.decision_function(wide))
    assert np.allclose(scores, np.vstack(narrow.decision_function(X)), atol=1e-3)
