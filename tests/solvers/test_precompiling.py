"""What a child compiles ahead. Its errors would pass unseen, and cost a first run seconds."""

import logging

import pytest

from mcopt.problems import repair
from mcopt.solvers import precompiling, state


@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_childs_jobs_reach_their_loops(is_sparse, monkeypatch):
    monkeypatch.setattr(logging.getLogger("mcopt"), "disabled", False)  # to be restored
    reached = []
    for module, name in ((repair, "_clip"), (state, "_gather")):
        loop = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *of, f=loop, n=name: (reached.append(n), f(*of)))
    precompiling._compile_without_scan(is_sparse)
    assert set(reached) == {"_clip"}
    precompiling._compile_newton(is_sparse)
    assert set(reached) == {"_clip", "_gather"}
