import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

import mcopt
from mcopt import plots

X, y = mcopt.load_data("wine", scale="minmax")


@pytest.fixture(scope="module")
def model():
    return mcopt.MulticlassSVM().fit(X, y)


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def tint_under(ax, points):
    (image,) = ax.images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()
    places = np.rint((points - [left, bottom]) / [right - left, top - bottom] * (len(pixels) - 1))
    return {tuple(pixels[row, column]) for column, row in places.astype(int)}


def test_a_slice_of_three_classes_shows_each_row_in_its_predicted_region(ax):
    model = mcopt.MulticlassSVM(C=100).fit(X, y)  # it separates the data
    plots.decision_regions(model, X, y, ax=ax)
    tints = [tint_under(ax, line.get_xydata()) for line in ax.lines]
    assert [len(tint) for tint in tints] == [1, 1, 1]
    assert len(set.union(*tints)) == 3
    assert len(ax.collections[-1].get_offsets()) == len(model.support_)
    assert legend(ax) == ["0", "1", "2", "margin 1", "support vector"]


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(
    "learner",
    [
        mcopt.AllVsAll(),
        mcopt.OutputCodes(loss="binary_logistic"),  # hinges would tie exactly at the middle row
        mcopt.Perceptron(),
        KNeighborsClassifier(1),
    ],
)
def test_regions_of_any_learner(ax, learner, width):
    rows = [[0, 0], [3, 1], [8, 0]]
    frame = pd.DataFrame(rows, columns=["$a", "b"]).iloc[:, :width]
    labels = np.array(["$\\bad$", "b", "c"])
    plots.decision_regions(learner.fit(frame, labels), frame, labels, ax=ax)
    tints = [tint_under(ax, line.get_xydata()).pop() for line in ax.lines]
    predicted = learner.predict(frame).tolist()
    assert [tints.index(tint) for tint in tints] == [predicted.index(one) for one in predicted]
    assert ax.get_xlabel() == r"\$a"
    ax.figure.draw_without_rendering()


def test_scores_show_the_margin(ax, model):
    plots.class_scores(model.solution_, X[70], y[70], ax=ax)
    np.testing.assert_allclose(
        [bar.get_height() for bar in ax.containers[0]], model.decision_function(X)[70]
    )
    assert f"{model.margins(X, y)[70]:.3g}" in ax.texts[-1].get_text()


def test_margins_count_the_mistakes(ax):
    model = mcopt.BinarySVM().fit(X[:, :1], y == 1)
    wrong = (model.predict(X[:, :1]) != (y == 1)).sum()
    plots.margins(model, X[:, :1], y == 1, ax=ax)
    assert sum(bar.get_height() for bar in ax.containers[1]) == wrong > 0


def test_code_matrix(ax):
    fitted = mcopt.AllVsAll().fit(X, np.array(list("abc"))[y])
    plots.code_matrix(fitted, ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_array(), fitted.code_)
    assert [label.get_text() for label in ax.get_yticklabels()] == list("abc")


def test_convergence_from_a_given_optimum(ax):
    history = [{"passes": t, "primal": primal, "gap": 1} for t, primal in [(1, 4), (2, 5), (3, 2)]]
    plots.convergence({"mine": history}, "passes", optimum=2, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.5], [2, 0.5], [3, 1e-12]]


def test_performance_profile(ax):
    plots.performance_profile({"a": [1, 6, None, None], "b": [2, 2, 5, None]}, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.25], [3, 0.5], [6, 0.5]]
    assert ax.lines[1].get_xydata().tolist() == [[1, 0.5], [2, 0.75], [6, 0.75]]


def test_path_is_drawn_in_order_of_C(ax):
    Cs = [1, 0.01, 0.1]
    solutions = mcopt.path(mcopt.multiclass_svm(X, y), Cs)
    plots.path(Cs, solutions, ax=ax)
    assert len(ax.lines) == 39
    assert list(ax.lines[0].get_ydata()) == [solutions[place].coef[0, 0] for place in (1, 2, 0)]


@pytest.mark.parametrize(
    ("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("a.pdf", b"%PDF")]
)
def test_save(ax, model, tmp_path, name, start):
    plots.save(plots.convergence(model.solution_, ax=ax), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_bad_input(ax, model):
    for draw, cause in [
        (lambda: plots.decision_regions(mcopt.MulticlassSVM(), X, y, ax=ax), "fitted"),
        (lambda: plots.decision_regions(model, X[:9], y[:9], ax=ax), "support=False"),
        (lambda: plots.class_scores(model, X[0], 9, ax=ax), "label 9"),
        (lambda: plots.convergence(model.solution_, "epochs", ax=ax), "passes"),
        (lambda: plots.save(ax, "a.gif"), "png"),
    ]:
        with pytest.raises(ValueError, match=cause):
            draw()


def test_repeats_are_drawn_as_their_median_and_range(ax):
    def run(*points):
        return [{"seconds": t, "primal": 1, "gap": gap, "error": 10 * gap} for t, gap in points]

    lucky, usual, slow = run((1, 0.1), (2, 0.01)), run((2, 0.5), (4, 0.2)), run((3, 0.9), (5, 0.3))
    plots.convergence({"$a$": [lucky, usual, slow]}, ax=ax)
    (line,), (band,) = ax.lines, ax.collections
    assert line.get_xydata().tolist() == [[2, 0.5], [3, 0.5], [4, 0.2], [5, 0.2]]
    assert set(band.get_paths()[0].vertices[:, 1]) == {0.01, 0.5, 0.9, 0.3}
    assert "median of 3 runs" in ax.get_legend().get_title().get_text()
    assert legend(ax) == [r"\$a\$"]
    ax.clear()
    plots.convergence({"$a$": [usual, slow]}, y="error", escape=False, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[3, 7], [4, 5.5], [5, 2.5]]
    assert (legend(ax), ax.get_ylabel(), ax.get_yscale()) == (["$a$"], "error", "linear")


def test_raw_iterates_and_a_solvers_own_gap(ax):
    problem = mcopt.multiclass_svm(X, y, C=0.1)
    exact, scales = mcopt.solve(problem), [0.5, 0.9, 0.2]

    def dual(problem, rng):
        for scale in scales:
            yield scale * exact.coef, exact.intercept, scale * exact.multipliers

    def primal(problem, rng):
        yield from (point[:2] for point in dual(problem, rng))

    runs = [mcopt.solve(problem, solver, tol=0) for solver in (dual, primal)]
    values = np.array([problem.objective(s * exact.coef, exact.intercept) for s in scales])
    plots.convergence(runs[1], "passes", iterates="both", title=problem, ax=ax)
    best, raw = (line.get_ydata() for line in ax.lines)
    np.testing.assert_allclose(raw, 1 - exact.primal / values, atol=1e-5)
    np.testing.assert_allclose(best, raw[[0, 1, 1]])
    assert "assumed" in legend(ax)[0]
    assert ax.get_title().startswith("crammer_singer, l2, C = 0.1; 178 rows")
    ax.clear()
    plots.convergence(runs, "iterations", "duality_gap", iterates="raw", ax=ax)
    assert legend(ax) == ["dual"]
    assert (ax.lines[0].get_ydata() > raw).all()
    for options, cause in [
        ({"y": "duality_gap"}, "multipliers"),
        ({"y": "error"}, "primal"),
        ({"y": "seconds", "iterates": "best"}, "as it is"),
    ]:
        with pytest.raises(ValueError, match=cause):
            plots.convergence(runs[1], **options, ax=ax)


def test_a_distance_that_ends_at_zero_keeps_its_decades(ax):
    history = [{"passes": t, "distance": d} for t, d in enumerate([1, 1e-3, 2e-6, 0], 1)]
    plots.convergence({"a": history}, "passes", "distance", ax=ax)
    heights = ax.transData.transform(ax.lines[0].get_xydata())[:, 1]
    assert heights[0] - heights[1] == pytest.approx(heights[1] - heights[2], rel=0.15)
    assert ax.get_ylim()[0] <= 0
