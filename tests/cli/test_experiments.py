import csv
import json
import sys

import numpy as np
import pytest

import mcopt
from mcopt.cli import main

LOSS = """
import cvxpy as cp

def squares(scores, onehot):
    return cp.sum(cp.square(scores - {} * onehot), axis=1)
"""
SOLVER = """
import numpy as np

def idle(problem, rng):
    yield np.zeros(problem.shape), np.zeros(problem.shape[0])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    return tmp_path


def records(capsys, command):
    assert main([*command.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_compare_runs_the_lecture_by_default(capsys, folder):
    found = records(
        capsys, "compare wine --scale minmax -C 1 --csv t.csv --latex t.tex --plot t.svg"
    )
    assert {"multiclass_svm", "one_vs_all", "all_vs_all", "output_codes", "perceptron"} < {
        one["learner"] for one in found
    }
    assert all(0.9 < one["accuracy"] <= 1 for one in found)
    assert len(list(csv.DictReader((folder / "t.csv").read_text().splitlines()))) == 5 * len(found)
    assert r"multiclass\_svm" in (folder / "t.tex").read_text()
    assert (folder / "t.svg").exists()


def test_compare_makes_a_papers_table(capsys, folder):
    command = (
        "compare wine iris --scale minmax -C 1 --folds 2 --learner one_vs_all,mmr,perceptron "
        "--scoring f1_macro,accuracy --latex t.tex --columns mmr,OvA --number .1% --caption "
        "--short-names --rename mmr=mmr --rename wine=$w_1$ --math --rank-plot ranks.pdf"
    )
    found = records(capsys, command)
    assert all(one["score"] == one["f1_macro"] for one in found)
    latex = (folder / "t.tex").read_text()
    assert r" & data & mmr & OvA \\" in latex
    assert latex.count("$w_1$") == latex.count("mean rank") == 2
    assert (folder / "ranks.pdf").exists()


def test_compare_on_a_given_split(capsys):
    X, y = mcopt.load_data("iris")
    np.savez("train.npz", X=X[::2], y=y[::2])
    np.savez("test.npz", X=X[1::2], y=y[1::2])
    command = "compare train.npz --test test.npz -C 0.01 --learner multiclass_svm,sklearn.svm.SVC"
    ours, theirs = records(capsys, f"{command} --grid kernel=rbf,linear")
    assert ours["accuracy"] == mcopt.MulticlassSVM(C=0.01).fit(X[::2], y[::2]).score(
        X[1::2], y[1::2]
    )
    assert theirs["params"].keys() == {"C", "kernel"}
    assert main([*command.split(), "--plot", "p.png", "--csv", "test.npz"]) == 2


def test_an_edited_loss_is_never_resumed(capsys, folder):
    command = "compare iris --learner loss.py:squares -C 1 --folds 2 --out cells"
    (folder / "loss.py").write_text(LOSS.format("+1"))
    first = records(capsys, command)
    assert first[0]["accuracy"] > 0.7
    assert records(capsys, command) == first
    (folder / "loss.py").write_text(LOSS.format("-1"))
    assert records(capsys, command)[0]["accuracy"] < 0.2


def test_bench_with_a_solver_from_a_file(capsys, folder):
    (folder / "mine.py").write_text(SOLVER)
    command = (
        "bench wine --scale minmax --solver auto,mine.py:idle --Cs 1,2 --repeats 1 --plot p.pdf"
    )
    ours, mine, *_ = found = records(capsys, command)
    assert [one["problem"] for one in found] == ["wine, C=1"] * 2 + ["wine, C=2"] * 2
    assert (ours["learner"], ours["status"]) == ("multiclass_svm", "optimal")
    assert ours["primal"] == pytest.approx(10.661355, rel=2e-6)
    assert 178 <= mine["primal"] < 178 + 1e-11
    assert (mine["solver"], mine["status"]) == (
        "idle",
        "limit",
    )
    assert (folder / "p.pdf").exists()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compare iris --learner perceptron -C 1", "takes C"),
        ("compare iris --grid depth=1,2", "takes depth"),
        ("compare iris --grid depth", "NAME=LIST"),
        ("compare iris -C 1 --Cs 1,2", "does not apply"),
        ("compare iris -C 0", "positive"),
        ("compare iris --learner absent.py:f", "absent.py"),
        ("compare iris --learner sklearn.svm.Nope", "cannot make"),
        ("compare iris wine --test iris", "once for each"),
        ("bench iris --learner perceptron", "no objective"),
        ("bench iris --solver nonesuch", "liblinear"),
        ("bench iris --against passes", "--plot"),
        ("compare iris --columns learner", "--latex"),
        ("compare iris --rename nonesuch=a", "OLD=NEW"),
        ("compare iris --rename perceptron=one_vs_all", "same name"),
        ("compare iris --rank-plot r.pdf", "two data sets"),
        ("bench iris --plot p.pdf --show error", "--callback"),
        ("bench iris --repeats 0", "--repeats"),
    ],
)
def test_bad_usage(capsys, command, cause):
    assert main(command.split()) == 2
    assert cause in capsys.readouterr().err


def test_a_mistake_in_one_output_costs_no_other(capsys, folder):
    command = "compare iris --learner mmr -C 1 --csv t.csv --plot t.svg --latex t.tex --columns no"
    assert main(command.split()) != 0
    assert "each column" in capsys.readouterr().err
    assert {"t.csv", "t.svg"} <= {file.name for file in folder.iterdir()}
