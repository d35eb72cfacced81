"""A quick part of the campaign. `python -m tests.proofs.campaign 5000` runs the whole."""

import collections

import pytest

from mcopt.proofs import bounds, contrasts
from tests.proofs import implicit, restated
from tests.proofs.campaign import grade


@pytest.mark.parametrize("first", range(0, 210, 70))
def test_no_bound_is_false_and_nearly_every_solve_is_certified(first):
    verdicts = collections.Counter(grade(seed) for seed in range(first, first + 70))
    assert verdicts["uncertified"] <= 1
    assert verdicts["optimal"] >= 60


@pytest.mark.parametrize("solver", ["coordinate", "subgradient", "clarabel"])
def test_no_other_solver_gets_a_false_bound(solver):
    verdicts = collections.Counter(grade(seed, solver, 300) for seed in range(1000, 1050))
    assert verdicts["optimal"] >= 3


@pytest.mark.parametrize("side", ["primal", "dual"])
def test_the_campaign_catches_a_checker_that_ignores_rounding(side, monkeypatch):
    upper, pulls = contrasts.upper, bounds.pulls
    if side == "primal":
        monkeypatch.setattr(
            contrasts, "upper", lambda t, s: upper(t, s._replace(error=0 * s.error))
        )
    else:
        monkeypatch.setattr(
            bounds, "pulls", lambda *given: [e._replace(error=0 * e.error) for e in pulls(*given)]
        )
        monkeypatch.setattr(contrasts, "rebalancing", lambda *_: (0.0, 0.0))
    with pytest.raises(AssertionError, match=side):
        list(map(grade, range(1, 2000, 7)))  # the cases with an offset


def test_no_restated_problem_gets_a_false_bound():
    # These came nearest: a huge cell, or an intercept that drifts, hides what a proof misses by.
    for seed in (17, 95, 124, 171, 173, 177, 178, 1928):
        restated.grade(seed)
    for seed in (619, 911):  # and Clarabel calls these infeasible
        restated.grade(seed)
    tame = [restated.grade(seed) for seed in range(0, 140, 7)]
    assert set(tame) == {("tame", "optimal")}


def test_no_kernel_or_structure_gets_a_false_bound():
    verdicts = collections.Counter(implicit.grade(seed)[1] for seed in range(28))
    assert verdicts["optimal"] >= 14
