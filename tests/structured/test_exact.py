"""Exact proofs over candidates."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest

import mcopt
from mcopt import theory
from mcopt.cli import main
from tests.structured import examples


def test_by_hand():
    """w^2 / 2 + max(0, 1 - w, 3/10 - 2 w) / 10 + 2 max(0, 1/2 + 3 w) / 10, least at its kink."""
    X, cost = [[[1], [0], [-1]], [[5]], [[3], [0]]], [[0, 1, 0.3], [0], [0.5, 0]]
    proof = theory.prove(
        mcopt.structured(X, [0, 0, 1], "candidates", "hinge", 0.1, cost, sample_weight=[1, 1, 2])
    )
    assert proof.coef.tolist() == [Fraction(-1, 6)]
    assert proof.value == Fraction(1, 72) + Fraction(7, 60)
    assert [own.tolist() for own in proof.multipliers] == [
        [0, Fraction(1, 10), 0],
        [0],
        [Fraction(4, 45), 0],
    ]
    assert r"\frac{47}{360}" in proof.to_latex()


@pytest.mark.parametrize("C", [0.3, math.inf])
def test_a_proof_agrees_with_solve_and_is_checked_from_its_file(C, tmp_path, capsys):
    X, y = examples.lists(noise=0)
    weights = np.arange(len(y)) % 3
    problem = mcopt.structured([x.round(2) for x in X], y, "candidates", C=C, sample_weight=weights)
    proof, solution = theory.prove(problem), mcopt.solve(problem, tol=1e-10)
    assert float(proof.value) == pytest.approx(solution.primal, rel=1e-9)
    assert list(map(len, proof.multipliers)) == list(map(len, X))
    proof.save(path := tmp_path / "proof.json")
    assert main(["verify", str(path)]) == 0
    assert "Structured SVM" in capsys.readouterr().out
    saved = json.loads(path.read_text())
    del saved["sha256"]
    saved["coef"][0] = "1/7"
    path.write_text(json.dumps(saved))
    assert main(["verify", str(path)]) == 1


def test_conflicts_refusals_and_counterexamples():
    with pytest.raises(mcopt.NotSeparableError) as caught:
        theory.prove(mcopt.structured([[[1], [0]], [[2], [0]]], [0, 1], "candidates", C=math.inf))
    assert [own.tolist() for own in caught.value.witness] == [
        [0, Fraction(2, 3)],
        [Fraction(1, 3), 0],
    ]
    assert caught.value.proof.verify()
    with pytest.raises(ValueError, match="as 'candidates'"):
        theory.prove(mcopt.structured(*examples.chains(), "chain"))

    def free(X, y):
        kesler = [np.kron(np.eye(y.max() + 1), x) for x in X]
        return mcopt.solve(mcopt.structured(kesler, y, "candidates")).primal < 1

    assert theory.falsify(free).proofs[0].value >= 1
