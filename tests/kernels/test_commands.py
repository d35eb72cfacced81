"""`--kernel` in each command, and kernels in `compare` and `bench`."""

import json

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, StratifiedKFold

import mcopt
from mcopt.cli import main

X, y = mcopt.load_data("wine", scale="minmax")


def run(capsys, line, *more):
    assert main([*line.split(), *map(str, more), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_fit_keeps_support_vectors_and_other_learners_get_features(capsys, tmp_path):
    fit = "fit wine --scale minmax --kernel rbf --gamma 2*scale -o"
    record = run(capsys, fit, tmp_path / "model", "--learner", "all_vs_all")
    expected = mcopt.AllVsAll(kernel="rbf", gamma=2 / (13 * X.var())).fit(X, y)
    assert record["solver"] == "kernel"
    assert record["support_vectors"] == len(expected.support_)
    scores = mcopt.load(tmp_path / "model").decision_function(mcopt.load_data("wine")[0])
    assert np.allclose(scores, expected.decision_function(X), atol=1e-4)
    for more in ["--learner", "perceptron"], ["--penalty", "l1"]:
        assert run(capsys, fit, tmp_path / "model", *more)["training_accuracy"] > 0.95


@pytest.mark.parametrize("learner", ["multiclass_svm", "all_vs_all", "output_codes"])
def test_fit_reports_the_saved_models_accuracy(capsys, tmp_path, learner):
    weights = np.arange(len(y)) % 4
    np.savetxt(tmp_path / "weights", weights)
    fit = f"fit wine --kernel rbf --learner {learner} --weights-file"
    record = run(capsys, fit, tmp_path / "weights", "-o", tmp_path / "model")
    right = mcopt.load(tmp_path / "model").predict(mcopt.load_data("wine")[0]) == y
    assert 0.5 < record["training_accuracy"] == pytest.approx(np.average(right, weights=weights))
    assert record["training_accuracy"] < 1


def test_progress_shows_a_gap_before_any_is_proved(capsys, monkeypatch):
    for module in "clock", "driver":
        monkeypatch.setattr(f"mcopt.solvers.{module}.QUIET", 0.0)
    digits = mcopt.multiclass_svm(*mcopt.load_data("digits"), kernel="rbf")
    mcopt.solve(digits, max_iter=2, progress=True, warn=False)
    assert "iteration 1, gap about" in capsys.readouterr().err


def test_check(capsys, tmp_path):
    np.savez(tmp_path / "few.npz", X=X[::4], y=y[::4])
    records = run(capsys, "check --kernel poly --coef0 1 --columns 1", tmp_path / "few.npz")
    assert len({one["learner"] for one in records}) == 7
    assert {one["solver"] for one in records} == {"clarabel", "kernel"}


def test_compare_chooses_gamma_and_C_as_a_grid_search_does(capsys):
    grid = {"C": [0.01, 0.1], "gamma": [0.001, 0.3, 30.0]}
    train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    options = {"Cs": grid["C"], "test": test, "progress": False}
    ours = mcopt.compare(train, ["multiclass_svm"], kernel="rbf", gammas=grid["gamma"], **options)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(mcopt.MulticlassSVM(kernel="rbf"), grid, cv=folds).fit(*train)
    assert ours.records[0]["params"] == search.best_params_
    assert ours.records[0]["score"] == search.score(*test)

    line = "compare iris --kernel rbf --learner all_vs_all --folds 2 --inner-folds 2 --Cs 1,10"
    assert "scale" in str(run(capsys, line))
    with pytest.raises(ValueError, match="gammas would be ignored"):
        mcopt.compare(train, ["multiclass_svm"], gammas=[1])


def test_compare_cuts_a_precomputed_kernel_to_each_fold():
    options = {"Cs": [0.01, 1], "folds": 2, "progress": False}
    given = mcopt.compare(
        (rbf_kernel(X, gamma=2), y), ["one_vs_all"], kernel="precomputed", **options
    )
    named = mcopt.compare((X, y), ["one_vs_all"], kernel="rbf", gammas=[2], **options)
    assert [one["score"] for one in given.records] == [one["score"] for one in named.records]


def test_libsvm_is_a_peer():
    problem = mcopt.binary_svm(X, y == 1, sample_weight=np.arange(len(y)) % 3, kernel="rbf")
    solvers = ["kernel", "libsvm", "sklearn"]
    runs = mcopt.bench(problem, solvers, tol=1e-4, accuracies=[1e-2], seeds=[0], progress=False)
    assert [one["status"] for one in runs.records] == ["optimal", "optimal", "refused"]


def test_libsvms_precomputed_files(capsys, tmp_path):
    G, train, test = rbf_kernel(X), np.arange(len(y))[::-3], np.arange(1, len(y), 3)

    def write(name, rows, serial):
        values = (" ".join(f"{j}:{v!r}" for j, v in enumerate(G[i].tolist(), 1)) for i in rows)
        lines = (f"{y[i]} 0:{serial(i)} {text}\n" for i, text in zip(rows, values, strict=True))
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    files = write("train.svm", train, lambda i: i + 1), write("test.svm", test, lambda i: "?")
    run(capsys, "fit --kernel precomputed -C 0.1 -o", tmp_path / "model", files[0])
    assert main(["predict", str(tmp_path / "model"), str(files[1])]) == 0
    expected = mcopt.MulticlassSVM(C=0.1, kernel="rbf", gamma="auto").fit(X[train], y[train])
    assert capsys.readouterr().out.split() == list(map(str, expected.predict(X[test])))
    line = "compare --kernel precomputed --learner multiclass_svm -C 0.1 --test"
    assert run(capsys, line, files[1], files[0])[0]["score"] == expected.score(X[test], y[test])
    with pytest.raises(ValueError, match=r"line 2 .* must begin with 0:N"):
        mcopt.read_data(write("twice.svm", train, lambda i: 1), precomputed=True)
