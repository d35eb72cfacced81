"""The time to an exact proof, beside a floating-point solve by cvxpy with Clarabel.

    python -m benchmarks.exact_proofs DATA_FOLDER [SET ...]

`prove` includes its own check. "verify" is that check alone. Each set has at most 250 rows of six
classes, drawn with seed 0. "lattice" is 200 problems of 12 rows, 3 features and 4 classes.
"""

import argparse
import math
import time

import numpy as np
from scipy import sparse

import mcopt
from mcopt.theory import prove

from .common import header, row

SETS = ("lattice", "iris", "wine", "satimage", "satimage-scaled", "digits-scaled", "normal")
PROBLEMS = {
    "Crammer-Singer": {},
    "hard margin": {"C": math.inf},
    "Weston-Watkins, L1": {"loss": "weston_watkins", "penalty": "l1"},
    "squared Weston-Watkins": {"loss": "squared_weston_watkins"},
    "Lee-Lin-Wahba": {"loss": "lee_lin_wahba"},
    "non-negative weights": {"constraints": lambda W, b: [W >= 0]},
}
ROWS, CLASSES, LATTICES = 250, 6, 200


def load(name, folder):
    rng = np.random.default_rng(0)
    if name == "normal":  # random labels, and 17 digits in every entry
        return rng.normal(size=(ROWS, 36)), np.arange(ROWS) % CLASSES
    name, _, scaled = name.partition("-")
    X, y = mcopt.load_data(name, folder=folder, scale="minmax" if scaled else None)
    rows = rng.permutation(np.flatnonzero(np.isin(y, np.unique(y)[:CLASSES])))[:ROWS]
    return X[rows].toarray() if sparse.issparse(X) else X[rows], y[rows]


def proof_of(problem):
    try:
        return prove(problem)
    except mcopt.NotSeparableError as error:
        return error.proof


def seconds(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def measure(problem):
    """The seconds to prove, to verify and for cvxpy, and the optimum's digits."""
    proving, proof = seconds(proof_of, problem)
    checking, holds = seconds(proof.verify)
    peer, value = seconds(lambda: problem.to_cvxpy().solve("CLARABEL", canon_backend="SCIPY"))
    if not holds or not math.isclose(proof.value or math.inf, value, rel_tol=1e-5):
        raise SystemExit(f"cvxpy has {value} for {proof}")
    digits = math.ceil(math.log10(proof.value.denominator + 1)) if proof.value else 0
    return proving, checking, peer, digits


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("sets", nargs="*", default=SETS)
    args = parser.parse_args()
    for options in PROBLEMS.values():  # imports are not timed
        measure(mcopt.Problem([[0], [1]], [0, 1], **options))

    header("data", "problem", "prove", "worst", "verify", "cvxpy", "ratio", "digits")
    for name in args.sets:
        if name == "lattice":
            draws = np.random.default_rng(0).integers(-5, 6, (LATTICES, 12, 3))
            data = [(X, np.arange(12) % 4) for X in draws]
        else:
            data = [load(name, args.folder)]
        for title, options in PROBLEMS.items():
            runs = np.array([measure(mcopt.Problem(X, y, **options)) for X, y in data])
            proving, checking, peer, digits = np.median(runs, axis=0)
            times = (f"{one:.2g} s" for one in (proving, runs[:, 0].max(), checking, peer))
            row(
                name,
                title,
                *times,
                f"{peer / proving:.2g}",
                f"{digits:,.0f}" if digits else "conflict",
            )


if __name__ == "__main__":
    main()
