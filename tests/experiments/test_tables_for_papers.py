"""Significance, ranks and layouts, on scores that are given and on real fits."""

import functools
import math
import re

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB

import mcopt
from mcopt.experiments import SHORT_NAMES, Benchmark, Comparison, significance
from mcopt.experiments.names import name_of

X, y = mcopt.load_data("wine")


def given(scores):
    """The comparison in which `scores[data][learner]` are the scores of the folds."""
    blank = dict.fromkeys(["accuracy", "weights", "gap", "note"]) | {"params": {}, "seconds": 1.0}
    records = [
        {"data": data, "learner": learner, "score": score, **blank}
        | {"status": "error" if score is None else "ok"}
        for data, learners in scores.items()
        for learner, folds in learners.items()
        for score in folds
    ]
    return Comparison(records, [], ["f1_macro"], [{}] * len(records))


def of_means(rows, names="abcd"):
    return given(
        {
            f"set {i}": {n: [s] for n, s in zip(names, row, strict=False)}
            for i, row in enumerate(rows)
        }
    )


def cells(latex):
    return [line[:-3].split(" & ") for line in latex.splitlines() if line.endswith(r" \\")]


def test_bold_marks_those_that_the_corrected_test_cannot_tell_from_the_best():
    best, noise = np.array([0.9, 0.8, 0.7, 0.85, 0.95]), np.array([2, -2, 1, -1, 0]) / 100
    scores = {"best": best, "near": best - 0.025 + noise, "far": best - 0.04 + noise, "same": best}
    table = given({"set": scores})
    t = 0.025 / math.sqrt((1 / 5 + 1 / 4) * noise.var(ddof=1))
    assert table.summary[1]["p"] == pytest.approx(2 * stats.t.sf(t, 4))
    assert stats.ttest_rel(best, scores["near"]).pvalue < 0.05  # the plain test is too eager
    assert ["textbf" in row[1] for row in cells(table.to_latex())[1:]] == [True, True, False, True]
    assert str(table).count(" * ") - 1 == table._repr_html_().count("<b>") == 3


def test_a_lead_of_one_row_on_each_fold_is_no_certainty():
    table = given({"set": {"best": [1.0] * 4, "near": [0.98] * 4, "far": [0.5] * 4}})
    for record in table.records:
        record |= {"accuracy": record["score"], "held_out": 50}
    assert [one["p"] for one in table.summary] == pytest.approx([1, 2 / 2**4, 0])


def test_a_test_set_is_paired_by_rows_for_accuracy_and_by_blocks_otherwise():
    learners = {"ridge": RidgeClassifier(), "bayes": GaussianNB(), "dummy": DummyClassifier()}
    train, test = (X[::2, :3], y[::2]), (X[1::2, :3], y[1::2])
    table = mcopt.compare(train, learners, test=test, scoring=["accuracy", "f1_macro"])
    right = [model.fit(*train).predict(test[0]) == test[1] for model in learners.values()]
    best = max(right, key=np.sum)
    for one, own in zip(table.summary, right, strict=True):
        fewer, n = (own & ~best).sum(), (own != best).sum()
        exact = 2 * sum(math.comb(n, k) for k in range(fewer + 1)) / 2**n
        assert one["p"] == pytest.approx(min(exact, 1))
    rows = cells(table.to_latex(columns=["accuracy", "f1_macro"]))[1:]
    assert [" ".join(row).count("textbf") for row in rows] == [2, 2, 0]
    assert "McNemar" in table.caption
    assert "blocks" in table.caption


def test_several_scorers_of_which_the_first_chooses():
    names, grid = ["f1_macro", "accuracy", "neg_log_loss"], {"alpha": [0.1, 1e4]}
    learners = {"bayes": GaussianNB(), "ridge": (RidgeClassifier(), grid)}
    table = mcopt.compare((X, y), learners, scoring=names, folds=3)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    theirs = cross_validate(GaussianNB(), X, y, cv=folds, scoring=names)
    for name in names:
        np.testing.assert_allclose(table.frame[name][:3], theirs[f"test_{name}"])
        assert table.summary[0][name] == pytest.approx(theirs[f"test_{name}"].mean())
    ridge = table.summary[1]  # it has no probabilities, which costs it just that column
    assert (ridge["status"], ridge["neg_log_loss"]) == ("ok", None)
    assert "no neg_log_loss" in str(table)

    def worst(model, X, y):
        return -f1_score(y, model.predict(X), average="macro")

    turned = mcopt.compare((X, y), learners, scoring={"w": worst, "f1": "f1_macro"}, folds=3)
    assert (ridge["params"], turned.summary[1]["params"]) == ({"alpha": 0.1}, {"alpha": 1e4})


def test_ranks_and_their_tests():
    rows = [[0.9 + i / 100, 0.8, 0.7, 0.6] for i in range(6)] + [[0.5, 0.5, None, 0.6]]
    table = of_means(rows)
    ranks = np.array([6 + 2.5, 12 + 2.5, 18 + 4, 24 + 1]) / 7
    np.testing.assert_allclose(table.ranks.mean_rank, ranks)
    assert list(table.ranks.firsts) == [6, 0, 0, 1]
    statistic = 12 * 7 / 20 * ((ranks - 2.5) ** 2).sum() / (1 - 6 / (7 * 60))  # with one tie
    assert table.friedman == pytest.approx(stats.chi2.sf(statistic, 3))
    assert f"critical difference is {2.569 * math.sqrt(20 / 42):.2f}" in str(table)
    last = cells(table.to_latex())[-1]
    assert last == ["mean rank", r"\textbf{1.21}", r"\textbf{2.07}", "3.14", "3.57"]
    pair = table.pairs.set_index(["learner", "other"]).loc["a", "c"]
    assert (pair.wins, pair.losses) == (7, 0)
    assert pair.wilcoxon == pytest.approx(6 * 2 / 2**7)
    assert pair.nemenyi == table.ranks.p[2] < 0.05


def test_holm():
    np.testing.assert_allclose(significance.holm([0.04, 0.01, 0.03, 0.6]), [0.09, 0.04, 0.09, 0.6])


def test_few_or_tied_learners_show_no_difference():
    assert of_means([[0.9, 0.8]] * 4).friedman == pytest.approx(2 / 2**4)
    assert cells(of_means([[0.9, 0.8]] * 4).to_latex())[-1] == ["mean rank", "1.00", "2.00"]
    assert of_means([[0.3, 0.1 + 0.2, 0.3]] * 3).friedman == 1
    assert list(of_means([[0.5]]).ranks.mean_rank) == [1]
    with pytest.raises(ValueError, match="two data sets"):
        of_means([[0.9, 0.8]]).critical_difference()


def test_the_diagram_joins_those_that_are_alike(ax):
    table = of_means([[0.9, 0.8, 0.7, 0.6]] * 7, ["$a$", "b", "c", "d"])
    table.critical_difference(ax=ax, escape=False)
    bars = [line.get_xdata().round().tolist() for line in ax.lines if line.get_gid() == "alike"]
    assert bars == [[1, 2], [2, 3], [3, 4]]
    assert ax.texts[0].get_text() == "$a$ (1.00)"
    ax.clear()
    table.critical_difference("wilcoxon", ax=ax)  # six pairs, each at p = 1/64
    assert sum(line.get_gid() == "alike" for line in ax.lines) == 1
    assert ax.texts[0].get_text() == r"\$a\$ (1.00)"


def test_layouts_and_columns():
    table = of_means([[0.9, 0.8, 0.7], [0.5, None, 0.6]])
    assert cells(table.to_latex(number=".1%"))[:3] == [
        ["data", "a", "b", "c"],
        ["set 0", r"\textbf{90.0}", "80.0", "70.0"],
        ["set 1", "50.0", "error", r"\textbf{60.0}"],
    ]
    assert cells(table.to_latex(columns={"c": "C", "b": "B"}, number=".1f"))[:2] == [
        ["data", "C", "B"],
        ["set 0", "0.7", r"\textbf{0.8}"],
    ]
    long = cells(table.to_latex(columns=["learner", "seconds", "score"]))
    assert long[0] == ["data", "learner", "time (s)", r"f1\_macro"]
    assert len(long) == len(cells(table.to_latex(layout="long"))) == 7
    blocks = cells(table.to_latex(columns=["score", "seconds"]))
    assert [row[0] for row in blocks] == ["", r"f1\_macro", "", "", "time (s)", ""]
    assert cells(of_means([[1, 1]] * 2, ["data", "b"]).to_latex())[1][0] == "set 0"
    floating = table.to_latex(caption=True, label="tab:a_b")
    assert re.search(r"\\caption\{Held-out f1\\_macro.*Friedman.*\}\n\\label\{tab:a_b\}", floating)


def test_mathematics_in_names_only_on_request():
    table = of_means([[0.9, 0.8, 0.7]] * 2, [r"$\ell_1$ my_loss", r"\textsc{a_b}", "c_d 5$"])
    names = [r"$\ell_1$ my\_loss", r"\textsc{a_b}", r"c\_d 5\$"]
    assert cells(table.to_latex(escape=False))[0][1:] == names
    assert r"\ell" not in table.to_latex()


def test_short_names():
    hinge = mcopt.losses.Hinge("absolute", "all", power=2)
    assert name_of(hinge) == "Hinge(absolute, all, power=2)"
    assert name_of(functools.partial(cells, rate=0.5)) == "cells(rate=0.5)"
    grid = {"loss": [mcopt.losses.NAMED["lee_lin_wahba"]]}
    learners = {"weston_watkins": GaussianNB(), "any": (mcopt.LinearClassifier(), grid)}
    table = mcopt.compare((X, y), learners, folds=2, scale="minmax").renamed(SHORT_NAMES)
    assert list(table.ranks.learner.sort_values()) == ["WW", "any"]
    assert "loss=LLW" in str(table)
    with pytest.raises(ValueError, match="'WW'"):
        table.renamed({"any": "WW"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": ["nonesuch"]}, "f1_macro"),
        ({"layout": "tall"}, "wide"),
        ({"number": "d"}, "format"),
        ({"label": "a"}, "caption"),
        ({"label": "a}", "caption": True}, "letters"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        of_means([[0.9, 0.8]]).to_latex(**options)


def test_bad_scoring():
    for scoring, cause in zip(
        [[], ["accuracy"] * 2, [3], {"gap": "accuracy", "f1": "f1_macro"}, ["accuracy", "nope"]],
        ["empty", "same name", "not 3", "own 'gap'", "nope"],
        strict=True,
    ):
        with pytest.raises(ValueError, match=cause):
            mcopt.compare((X, y), GaussianNB(), scoring=scoring)


def timed(times):
    """The benchmark in which `times[solver]` are the seeds' seconds to a gap of 1e-2."""
    records = [
        {"problem": "p", "solver": solver, "seed": seed, "seconds_to_1e-2": seconds}
        | {"status": "optimal", "passes": 10.0 * seed, "threads": 2}
        for solver, own in times.items()
        for seed, seconds in enumerate(own)
    ]
    return Benchmark(records, [[]] * len(records), [1e-2])


def test_a_lead_in_time_within_the_noise_is_no_win():
    times = {"best": [1, 2, 3], "near": [1.2, 2.1, 2.9], "far": [2, 4.1, 5.9], "lost": [1, 3, None]}
    assert stats.ttest_rel(*np.log([times["best"], times["far"]])).pvalue < 0.05
    shown = [row[1] for row in cells(timed(times).to_latex())[1:]]
    assert shown == [r"\textbf{2}", r"\textbf{2.1}", "4.1", "3 (2 of 3 runs)"]
    assert "t-test on log times" in timed(times).caption
    once = timed({"best": [1], "near": [1.1]})
    assert (once.to_latex().count("textbf"), "test" in once.caption) == (1, False)


def test_spreads_and_columns_on_request():
    runs = timed({"a": [1, 2, 3]})
    assert "passes" not in runs.to_latex() + str(runs)
    latex = runs.to_latex(columns=["to 1e-2", "passes", "threads"], spread=True)
    assert cells(latex)[1] == ["a", r"\textbf{2 (1 to 3)}", "10", "2"]
    assert "least to most" not in runs.to_latex(caption=True)
    table = given({"set": {"a": [0.5, 0.6, 0.7]}})
    latex = table.to_latex(columns=["score", "std"], spread=False, number=".0%", caption=True)
    assert cells(latex)[1] == ["a", r"\textbf{60}", "10"]
    assert "pm" not in latex
