import os

import joblib
import pytest
from sklearn.naive_bayes import GaussianNB

import mcopt


def test_a_process_that_dies_costs_only_its_own_cell():
    caller = os.getpid()

    class Deadly(GaussianNB):
        def fit(self, X, y):
            assert os.getpid() != caller
            return super().fit(X, y) if len(y) == 119 else os._exit(3)  # one fold of three has 118

    serial = mcopt.compare("wine", GaussianNB(), folds=3)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        table = mcopt.compare("wine", [Deadly(), GaussianNB()], folds=3)
    assert list(table.frame.status) == ["crashed"] + ["ok"] * 5
    assert list(table.frame.score[3:]) == list(serial.frame.score)
    assert "Deadly: its process died: exit code 3" in str(table)


def test_the_multiprocessing_backend_gives_the_serial_result():
    caller = os.getpid()

    def elsewhere(model, X, y):
        return model.score(X, y) * (os.getpid() != caller)

    options = {"learners": "multiclass_svm", "folds": 2, "Cs": [0.01, 1]}
    serial = mcopt.compare("iris", **options).frame
    with joblib.parallel_config(backend="multiprocessing"):
        spread = mcopt.compare("iris", scoring=elsewhere, n_jobs=2, **options).frame
    assert spread[["score", "params"]].equals(serial[["score", "params"]])


@pytest.mark.parametrize("streams", [True, False])
def test_any_backend_runs_the_cells(streams):
    submitted = []

    class Backend(joblib.parallel.ThreadingBackend):
        supports_return_generator = streams

        def submit(self, *args, **options):
            submitted.append(args)
            return super().submit(*args, **options)

    serial = mcopt.compare("iris", GaussianNB(), folds=10)
    with joblib.parallel_config(backend=Backend(), n_jobs=2):
        table = mcopt.compare("iris", GaussianNB(), folds=10)
    assert len(submitted) == 10
    assert list(table.frame.score) == list(serial.frame.score)
