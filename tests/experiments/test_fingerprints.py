import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import mcopt
from mcopt.experiments.fingerprints import fingerprint

SOURCE = """
import functools
import numpy as np

MARGIN = 1.0
TABLE = {"weights": np.ones(2), "names": {"a", "b", "c"}}

def helper(v, power=2):
    return np.abs(v) ** power if power else helper(v)

class Shape:
    slope = 3
    @property
    def twice(self):
        return 2 * self.slope

def make(offset):
    @functools.wraps(np.sum)
    def loss(scores, onehot):
        return helper(MARGIN - scores) * TABLE["weights"] + (lambda: Shape().twice + offset)()
    return loss

value = functools.partial(make(4), onehot=5)
"""


def digest(source):
    exec(source, names := {"__name__": "users_module"})
    return fingerprint(names["value"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("MARGIN = 1.0", "MARGIN = 1.5"),
        ("MARGIN - scores", "MARGIN + scores"),
        ("np.ones", "np.zeros"),
        ("np.abs", "np.exp"),
        ("power=2", "power=1"),
        ("slope = 3", "slope = 4"),
        ("2 * self", "3 * self"),
        ("make(4)", "make(6)"),
        ("onehot=5", "onehot=6"),
    ],
)
def test_any_edit_that_a_loss_can_reach_shows(old, new):
    assert digest(SOURCE.replace(old, new)) != digest(SOURCE)


def test_comments_do_not_count():
    assert digest("# a comment\n" + SOURCE) == digest(SOURCE)


def test_an_edit_to_an_imported_file_shows(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    digests = []
    for margin in (1, 1, 2):
        (tmp_path / "settings_of_loss.py").write_text(f"MARGIN = {margin}")
        digests.append(digest("def value():\n import settings_of_loss as s\n return s.MARGIN"))
        del sys.modules["settings_of_loss"]
    assert digests[0] == digests[1] != digests[2]


def test_another_process_agrees():
    script = f"{SOURCE}\nfrom mcopt.experiments.fingerprints import *\nprint(fingerprint(value))"
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_data_counts_by_content():
    X = np.arange(6.0).reshape(2, 3)
    assert fingerprint(X) == fingerprint(np.asfortranarray(X)) != fingerprint(X.reshape(3, 2))
    frames = [pd.DataFrame({"x": [1, 2], "t": ["a", last]}) for last in "bbc"]
    assert fingerprint(frames[0]) == fingerprint(frames[1]) != fingerprint(frames[2])


def test_a_problem_counts_by_its_statement():
    def problem(**options):
        return mcopt.Problem(np.eye(3), [0, 1, 2], **options)

    used = problem()
    mcopt.solve(used)
    assert fingerprint(used) == fingerprint(problem())
    changes = {"C": 2, "loss": "mmr", "penalty": "l1", "intercept": "none"}
    changes |= {"sample_weight": [1, 2, 1], "cost": 2 - 2 * np.eye(3)}
    assert len({fingerprint(problem(**{name: changes[name]})) for name in changes}) == len(changes)


def test_what_cannot_be_read_matches_nothing():
    lock = threading.Lock()
    assert fingerprint(lock) != fingerprint(lock)
