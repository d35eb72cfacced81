import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest

import mcopt
from mcopt.cli import main
from mcopt.learners import LEARNERS

THREE = "a,b,region\n0,9,NA\n1,8,NA\n9,0,=EU\n8,1,=EU\n-9,-9,007\n-8,-9,007\n"
LABELS = ["NA", "NA", "=EU", "=EU", "007", "007"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside `three.csv` and `two.svm`, and return its output and notices."""
    monkeypatch.chdir(tmp_path)
    Path("three.csv").write_text(THREE)
    Path("two.svm").write_text("+1 0:5 2:1\n-1 1:7\n")

    def run(command, code=0):
        returned, captured = main(shlex.split(command)), capsys.readouterr()
        assert returned == code, captured.err
        return captured

    return run


@pytest.mark.parametrize(
    "choices",
    [
        *(f"--learner {name}" for name in LEARNERS if "binary" not in name),
        "--loss squared_weston_watkins --lam 0.1 --class-weight balanced --intercept none",
        "--learner all_vs_all --voting tournament --jobs 2 --scale standard",
        "--learner output_codes --code minimal --decoding hamming --seed 3",
        "--learner one_vs_all --estimator perceptron --intercept none --max-iter 50",
        "--learner constraint_classification --estimator averaged_perceptron --intercept none",
        "--kernel poly --degree 2 --coef0 1 --scale minmax -C 100",
    ],
)
def test_every_learner_gives_labels_back_as_typed(run, choices):
    assert "training accuracy 100.00%" in run(f"fit three.csv -o model {choices}").out
    out, err = run("predict model three.csv")
    assert out.splitlines() == LABELS
    assert err == "mcopt: accuracy 100.00% (6 of 6 rows)\n"


def test_the_certificate_of_wine(run):
    record = json.loads(run("fit wine --scale minmax --json").out)
    assert record["primal"] == pytest.approx(10.661355, rel=2e-6)
    assert record["dual"] <= record["primal"] * (1 + 1e-14)
    assert record["gap"] <= 1e-6
    expected = {"learner": "multiclass_svm", "status": "optimal"}
    assert record.items() >= (expected | {"rows": 178, "features": 13, "classes": 3}).items()


def test_a_decomposition_sums_its_columns(run):
    record = json.loads(run("fit three.csv --learner one_vs_all --json").out)
    X, y = mcopt.load_data("three.csv")
    optima = [mcopt.solve(mcopt.binary_svm(X, y == label)).primal for label in np.unique(y)]
    assert [column["primal"] for column in record["columns"]] == pytest.approx(optima, rel=2e-6)
    assert record["primal"] == pytest.approx(sum(optima), rel=2e-6)


def test_scores_are_csv_and_labels_stay_text(run):
    run("fit three.csv -o model")
    header, *rows = csv.reader(run("predict model three.csv --scores").out.splitlines())
    assert header == ["007", "'=EU", "NA"]
    scores = mcopt.load("model").decision_function(mcopt.load_data("three.csv")[0])
    assert np.array(rows, float).tolist() == scores.tolist()


def test_libsvm_base_width_and_spelling_come_from_the_model(run):
    run("fit two.svm -o model --learner binary_svm")
    Path("new.svm").write_text("-1.0 1:7\n")
    assert run("predict model new.svm") == ("-1\n", "mcopt: accuracy 100.00% (1 of 1 rows)\n")
    assert run("predict model two.svm").out == "+1\n-1\n"
    header, *rows = run("predict model two.svm --scores").out.splitlines()
    assert header == "-1,+1"
    np.testing.assert_allclose(np.loadtxt(rows, delimiter=","), [[-0.5, 0.5], [0.5, -0.5]], 1e-2)


def test_the_scaling_is_the_training_files(run):
    run("fit three.csv -o model --scale standard")
    Path("new.csv").write_text("B;A\n0,5;9\n")
    assert run("predict model new.csv") == ("=EU\n", "")


def test_accuracy_counts_only_rows_with_labels(run):
    run("fit three.csv -o model")
    Path("new.csv").write_text("a,b,region\n0,9,NA\n0,9,\n0,9,007\n0,9,Mars\n")
    assert "33.33% (1 of 3 rows; 1 with a label not seen" in run("predict model new.csv").err


def test_labels_that_match_none_of_the_models_give_no_accuracy(run):
    run("fit three.csv -o model")
    Path("new.csv").write_text("a,b,region\n0,9,\n0,9,NA.\n9,0,=EU.\n")
    out, err = run("predict model new.csv")
    assert out.split() == ["NA", "NA", "=EU"]
    assert "the data has 'NA.' where the model has 'NA'" in err
    assert "%" not in err
    with pytest.warns(UserWarning, match="has 7 where the model has '007'"):
        mcopt.load("model").score([[0, 9]], [7])


def primal(run, choices):
    return json.loads(run(f"fit {choices} -C 0.01 --tol 1e-9 --json").out)["primal"]


def optimum(*objective, **options):
    problem = mcopt.Problem(*mcopt.load_data("three.csv"), *objective, C=0.01, **options)
    return pytest.approx(mcopt.solve(problem, tol=1e-9).primal, rel=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n3,0,4.5\n5,6,0\n",
        "0;1;2\n3;0;4,5\n5;6;0\n",
        "007,=EU,NA\n0,1,2\n3,0,4.5\n5,6,0\n",
        ",NA,007,=EU\n=EU,4.5,3,0\n007,2,0,1\nNA,0,5,6\n",
        "true,NA,007,=EU\n=EU,4.5,3,0\n007,2,0,1\nNA,0,5,6\n",
    ],
)
def test_a_cost_matrix_with_names_or_without(run, text):
    Path("cost.csv").write_text(text)
    cost = [[0, 1, 2], [3, 0, 4.5], [5, 6, 0]]
    assert primal(run, "three.csv --cost cost.csv") == optimum("crammer_singer", cost=cost)


@pytest.mark.parametrize(
    ("choices", "objective"),
    [
        ("--loss top_k:k=2", [mcopt.losses.top_k(2)]),
        ("--loss crammer_singer:power=2", [mcopt.losses.Hinge(aggregate="max", power=2)]),
        (
            "--penalty elastic_net:l1=0.01,l2=2",
            ["crammer_singer", mcopt.penalties.elastic_net(0.01, 2)],
        ),
    ],
)
def test_losses_and_penalties_take_parameters(run, choices, objective):
    assert primal(run, f"three.csv {choices}") == optimum(*objective)


def test_weights_come_from_a_column_or_a_file(run):
    weights = ["w", 1, 2.5, 0, 3, 1, 7]
    rows = [f"{w},{row}\n" for w, row in zip(weights, THREE.splitlines(), strict=True)]
    Path("weighted.csv").write_text("".join([*rows[:2], "9,,1,NA\n", *rows[2:]]))
    expected = optimum("crammer_singer", sample_weight=weights[1:])
    assert primal(run, "weighted.csv --weights w --missing drop -o model") == expected
    assert run("predict model three.csv").out.split() == LABELS
    for start in (0, 1):
        Path("w.txt").write_text("\n".join(map(str, weights[start:])))
        assert primal(run, "three.csv --weights-file w.txt") == expected


@pytest.mark.parametrize(
    "choices", ["--scale standard", "--scale minmax", "--scale maxabs", "--kernel rbf"]
)
def test_a_weight_is_so_many_copies_in_every_step(run, choices):
    rows, weights = ["0,1,a", "1,3,a", "90,-70,a", "2,0,b", "4,2,b"], [1, 5, 0, 2, 1]
    Path("once.csv").write_text("\n".join(rows))
    Path("copies.csv").write_text("\n".join(np.repeat(rows, weights)))
    Path("w.txt").write_text("\n".join(map(str, weights)))
    choices += " --penalty nuclear"  # which takes a kernel through its explicit features
    weighted = primal(run, f"once.csv --weights-file w.txt {choices}")
    assert weighted == pytest.approx(primal(run, f"copies.csv {choices}"), rel=1e-5)


@pytest.mark.parametrize(
    ("choices", "text", "message"),
    [
        ("--cost f", "0,1\n1,0\n", "must be 3 x 3"),
        ("--cost f", "0,1,1\n1,0,x\n1,1,0\n", "line 2, column 3: a cost is a number"),
        ("--cost f", ",a,b\na,0,1\nb,1,0\n", "no row for the class '007'"),
        ("--cost f", ",a,b\na,0,1\nc,1,0\n", "'c' must head one row and one column"),
        ("--cost f -o f", "0,1\n1,0\n", "also the input"),
        ("--cost f --learner one_vs_all", "0,1\n1,0\n", "--cost does not apply"),
        ("--weights-file f", "1\n2\n", "2 weights, but 6 rows"),
        ("--weights-file f", "1\n-2\n", "line 2, column 1: a weight is a number, 0 or more"),
        ("--weights a --learner perceptron", "", "--weights does not apply"),
        ("--loss top_k", "", "top_k:k=VALUE"),
        ("--penalty l1:ratio=2", "", "l1:l1=VALUE,l2=VALUE"),
    ],
)
def test_a_bad_cost_weight_or_parameter_is_named(run, choices, text, message):
    Path("f").write_text(text)
    assert message in run(f"fit three.csv {choices}", code=2).err


def test_a_calibrated_model_prints_probabilities(run):
    run("fit iris -o model")
    assert run("predict model iris --probabilities", code=2).out == ""
    run("fit iris -o model --calibrate")
    X, y = mcopt.load_data("iris")
    printed = run("predict model iris --probabilities").out.splitlines()[1:]
    expected = mcopt.Calibrated(mcopt.MulticlassSVM()).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(np.loadtxt(printed, delimiter=","), expected)


def test_a_plot_is_drawn(run):
    run("fit three.csv --scale minmax --plot regions.svg")
    assert "=EU" in Path("regions.svg").read_text()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ("-o three.csv", "also the input"),
        ("-o nowhere/model", "no folder"),
        ("-o .", "a folder"),
        ("-o same.png --plot same.png", "two different files"),
        ("--plot picture.doc", "must end in"),
        ("--learner perceptron -C 2", "-C does not apply"),
        ("--learner hard_multiclass_svm -C 2", "-C does not apply"),
        ("--voting majority", "--voting does not apply"),
        ("--estimator perceptron", "--estimator does not apply"),
        ("--kernel rbf --degree 2", "--degree does not apply"),
        ("-C 1 --lam 1", "--lam does not apply"),
    ],
)
def test_a_bad_option_is_refused_before_reading(run, monkeypatch, choices, message):
    monkeypatch.delattr("mcopt.cli.options.dataset")
    assert message in run(f"fit three.csv {choices}", code=2).err
    assert Path("three.csv").read_text() == THREE


def test_a_failed_fit_keeps_the_old_model(run):
    run("fit three.csv -o model")
    before = Path("model").read_bytes()
    Path("one.csv").write_text("x,label\n1,a\n2,a\n")
    assert "class" in run("fit one.csv -o model", code=2).err
    assert Path("model").read_bytes() == before
