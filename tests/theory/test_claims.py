import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mcopt
from mcopt.theory import CLAIMS, strategies, verify
from mcopt.theory.claims.claim import Comparison
from mcopt.theory.claims.instances import Instance, overlapping
from mcopt.theory.claims.rates import Rate

# Each claim's constants, made wrong.
WRONG = {
    "hinge-reformulation": {"factor": 1.01},
    "slacks-are-losses": {"margin": 1.01},
    "two-classes": {"factor": 1},
    "two-classes-hard": {"ratio": 1},
    "two-classes-logistic": {"factor": 1},
    "margin-definition": {"required": 2},
    "maximum-margin": {"numerator": 2},
    "soft-becomes-hard": {"factor": 0.9},
    "halved-margins": {"divisor": 2},
    "lambda-form": {"factor": 2},
    "sum-to-zero": {"norm": "l1"},
    "kesler-rows": {"sign": 1},
    "kesler-separability": {"required": 0},
    "constraint-hard": {"scale": 2},
    "constraint-soft": {"share": 1},
    "constraint-positive-rows": {"share": 0.5},
    "constraint-bias": {"bias": False},
    "perceptron-update": {"step": 2},
    "perceptron-bound": {"constant": 1.9},
    "kesler-candidates": {"scale": 1.1},
    "chains-of-one": {"cost": 1.1},
    "chain-enumeration": {"most": 1},
    "structured-hinge-bound": {"cost": 0.9},
    "structured-perceptron-bound": {"constant": 0.9},
    "ranking": {"share": 1},
    "one-vs-all-implies-argmax": {"margin": 2.1},
    "argmax-implies-pairs": {"margin": 1.1},
    "pairs-without-argmax": {"stronger": "pairwise"},
    "calibration": {"overshoot": 0},
    "all-vs-all-size": {"divisor": 1},
    "vote-cycle": {"point": np.zeros((1, 2))},
    "tournament-order": {"point": np.zeros((1, 2))},
    "code-bits": {"spare": -1},
    "code-full": {"unused": 1},
    "code-corrects": {"lost": 0},
    "all-pairs-corrects-nothing": {"errors": 0},
    "repeated-columns": {"sign": 1},
    "special-codes": {"voting": "hinge"},
    "lecture-code-decodes": {"label": 7},
    "lecture-code-distance": {"distance": 3},
    "code-length": {"distance": 2},
    "strong-duality": {"factor": 1.01},
    "complementary-slackness": {"required": 1.01},
    "weights-sum-to-zero": {"losses": ("one_vs_all",)},
    "support-rows": {"negligible": 0.9},
    "leave-one-out": {"factor": 0.5},
    "margin-bound": {"constant": 0},
    "loss-decoding-bound": {"factor": 0.9},
    "hamming-decoding-bound": {"factor": 1},
    "all-pairs-bounds": {"loss": 4},
    "code-distances": {"zero": 0},
    "random-codes": {"sparse": 10},
    "figure-2": {"scale": 1.001},
    "loss-beats-hamming": {"better": "hamming", "worse": "hinge"},
    "consistent-losses": {"losses": ("weston_watkins",)},
    "inconsistent-losses": {"losses": ("ats",)},
    "risk-minimisers": {"scale": 2},
    "circle-clean": {"good": ("amo",)},
    "circle-noisy": {"losses": ("weston_watkins",)},
    "pegasos-rate": {"factor": 1e-4},
    "last-iterate-rate": {"factor": 1e-4},
    "weighted-average-rate": {"factor": 1e-3},
    "myth-constraint-classification": {"C": 1},
    "myth-same-c": {"factor": 2},
    "myth-lecture-code": {"received": "00001"},
    "myth-one-vs-all": {"stronger": "pairwise"},
    "myth-perceptron-intercept": {"intercept": "penalized"},
    "myth-crammer-singer": {"p": (0.6, 0.3, 0.1)},
}


def instance(X, y, C=1.0):
    return Instance(np.array(X, dtype=float), np.array(y), C, "none")


INSEPARABLE = instance([[1], [1]], [0, 1])

# A bound is slack on random data. On these it is tight, or nearly so.
TIGHT = {
    "perceptron-bound": instance([[-1], [1]], [0, 1]),
    "one-vs-all-implies-argmax": instance([[-1], [1]], [0, 1]),
    "leave-one-out": instance(
        np.vstack([np.eye(6), 9 * np.ones((1, 6)) * [1, 0, 1, 0, 1, 0]]), [0, 1] * 3 + [0]
    ),
    "margin-bound": instance(np.eye(400), np.arange(400) % 4, C=10),
    "loss-decoding-bound": instance([[-1], [1], [0]], [0, 1, 1], C=10),
    "hamming-decoding-bound": instance(
        [*np.eye(3).tolist() * 9, [0.55, 0.55, 1]], [0, 1, 2] * 9 + [2], C=0.3
    ),
}


def test_every_claim_has_a_wrong_constant():
    assert set(WRONG) == set(CLAIMS)


@pytest.mark.parametrize("name", CLAIMS)
def test_claim_fails_with_a_wrong_constant(name):
    claim = CLAIMS[name]
    if name in TIGHT:
        assert claim.on(TIGHT[name]).passed is not False
        assert claim.on(TIGHT[name], **WRONG[name]).passed is False
    else:
        assert claim.run(1, **WRONG[name]).passed is False


@pytest.mark.parametrize("name", CLAIMS)
def test_claim_passes(name):
    result = CLAIMS[name].run(1)
    assert result.passed, result


@pytest.mark.parametrize(
    "name", [name for name, claim in CLAIMS.items() if claim.takes_data and claim.source != "rates"]
)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    data=strategies.datasets(),
    C=st.sampled_from([1.0, 0.1, 10.0]),
    intercept=st.sampled_from(["free", "none", "penalized"]),
)
def test_no_data_set_breaks_a_claim(name, data, C, intercept):
    result = CLAIMS[name].on(Instance(*data, C, intercept))
    assert result.passed is not False, result


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("loss-decoding-bound", instance([[0], [0]], [0, 1]), "is trivial"),
        ("support-rows", instance([[-1], [1]], [0, 1], C=0.1), "every row is a support vector"),
        ("maximum-margin", INSEPARABLE, "not separable"),
        ("slacks-are-losses", instance([[-1], [1]], [0, 1], C=10), "no slack"),
    ],
)
def test_a_vacuous_check_is_no_pass(name, data, reason):
    result = CLAIMS[name].on(data)
    assert (result.passed, result.verdict) == (None, "vacuous")
    assert reason in repr(result)


def test_raw_features_do_not_stall_the_maximum_margin():
    assert verify("maximum-margin", data=mcopt.load_data("wine"))[0].passed


def test_a_claim_that_no_draw_can_test_fails():
    claim = dataclasses.replace(CLAIMS["maximum-margin"], draws=(lambda rng: INSEPARABLE,))
    assert claim.run().verdict == "fails"


RATES = ["pegasos-rate", "last-iterate-rate", "weighted-average-rate"]


@pytest.mark.parametrize("name", RATES)
@pytest.mark.parametrize("power", [0, 0.5])
def test_a_slower_rate_fails_though_it_meets_the_bound(name, power, monkeypatch):
    measure = Rate.measure

    def slower(*arguments):
        T, error, limit = measure(*arguments)
        return T, error[-1] * (T[-1] / T) ** power, limit

    monkeypatch.setattr(Rate, "measure", slower)
    bounds_and_slopes = CLAIMS[name].run(1).comparisons
    assert [one.holds for one in bounds_and_slopes] == [True, False] * 2
    assert bounds_and_slopes[1].left == pytest.approx(-power, abs=1e-9)


@pytest.mark.parametrize("name", RATES)
def test_on_other_data_a_rate_is_held_to_its_bound_alone(name):
    (result,) = verify(name, data=mcopt.load_data("iris"))
    assert [(one.what[:5], one.holds) for one in result.comparisons] == [("error", True)] * 2


@pytest.mark.parametrize(
    ("relation", "expected"),
    [("=", "010"), ("!=", "101"), ("<=", "110"), (">=", "011"), ("<", "100"), (">", "001")],
)
def test_relations_respect_the_tolerance(relation, expected):
    found = [Comparison("", left, relation, 0, 0.5).holds for left in (-1, 0.25, 1, np.nan)]
    assert found == [digit == "1" for digit in expected + "0"]


def test_a_seed_fixes_the_instance_whatever_else_runs():
    alone, other = (verify("two-classes", seed=seed)[0] for seed in (3, 4))
    assert verify(["lambda-form", "two_classes"], seed=3)[1].lines == alone.lines != other.lines


def test_large_data_is_sampled_and_says_so():
    X = sparse.random_array((3000, 50_000), density=2e-4, rng=0, format="csr")
    small = Instance.of(X, np.arange(3000) % 60).within(40_000)
    assert small.X.size * small.K <= 40_000
    assert np.bincount(small.y).min() > 0
    assert "a sample of the 3,000 rows" in str(small)


def test_wide_data_keeps_its_inner_products():
    data = overlapping(np.random.default_rng(0))
    wide = dataclasses.replace(data, X=np.tile(data.X, 40))
    X = wide.within(10**7).X
    assert X.shape[1] <= len(X)
    np.testing.assert_allclose(X @ X.T, wide.X @ wide.X.T, atol=1e-10)
