"""Every kind of problem at its defaults, on generated data that no solver was tuned to.

    python -m benchmarks.sweep [WORD...]

Each case runs tiny and large, through `solve` and through the estimator, and the large one also
through `mcopt fit` (in this process) where the command can state it. A time is starred if the
solve was not certified, and the script then exits with 1. Words pick cases by name.
"""

import contextlib
import functools
import io
import json
import math
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

import mcopt
import mcopt.cli

from .common import header, row, timed

LIMIT = 60


def blobs(n, d=20, K=6, apart=0.6, shares=None):
    rng = np.random.default_rng(1)
    y = rng.choice(K, n, p=shares)
    y[:K] = range(K)
    X = rng.normal(size=(n, d)) + apart * rng.normal(size=(K, d))[y]
    return X @ (np.eye(d) + rng.normal(size=(d, d)) / math.sqrt(d)) if d < 100 else X, y


def words(n, K=12):
    rng = np.random.default_rng(1)
    y, rows = np.arange(n) % K, np.repeat(np.arange(n), 40)
    topical = (rng.random(len(rows)) < 0.1) * 100 * (1 + y[rows])
    columns = (rng.zipf(1.2, len(rows)) + topical) % (5 * n)
    return sparse.csr_array((np.full(len(rows), 0.1), (rows, columns)), shape=(n, 5 * n)), y


def duplicates(n):
    X, y = blobs(n)
    return X[np.arange(n) % (n // 20)].round(), y


def cases():
    """Names, each with the data for n rows and the options."""
    yield "hard margin", lambda n: blobs(n, apart=3), {"C": math.inf}
    yield "hard margin, text", words, {"C": math.inf}
    yield "row weights", blobs, {"sample_weight": lambda n: 10.0 ** (np.arange(n) % 5 - 2)}
    skewed = functools.partial(blobs, K=3, shares=[0.9, 0.09, 0.01])
    yield "balanced classes", skewed, {"class_weight": "balanced"}
    for name, loss in mcopt.losses.NAMED.items():
        data = (lambda n: blobs(n, K=2)) if loss.margin == "binary" else blobs
        yield f"loss {name}", data, {"loss": name}
    yield "loss top_2", blobs, {"loss": mcopt.losses.top_k(2)}
    for name in ("l1", "group_lasso", "nuclear"):
        yield f"penalty {name}", blobs, {"penalty": name}
    yield "penalty elastic_net", blobs, {"penalty": mcopt.penalties.elastic_net(1, 1)}
    yield "150 classes", lambda n: blobs(max(n, 300), K=150, apart=1), {}
    yield "far more features than rows", lambda n: blobs(n // 40 + 12, n, apart=0.03), {}
    yield "text", words, {}
    yield "text, logistic", words, {"loss": "logistic"}
    yield "one class of 99%", lambda n: blobs(n, K=3, shares=[0.99, 0.005, 0.005]), {}
    yield "duplicate rows", duplicates, {}
    yield "unscaled", lambda n: ((d := blobs(n))[0] * np.geomspace(1e-3, 1e4, 20) + 50, d[1]), {}
    for C in (1e-6, 1e-3, 1e3, 1e6):
        yield f"C = {C:g}", blobs, {"C": C}
        yield f"C = {C:g}, text", words, {"C": C}


def by_function(X, y, options):
    return mcopt.solve(mcopt.Problem(X, y, **options), max_time=LIMIT).status


def by_estimator(X, y, options):
    options = dict(options)
    weights = options.pop("sample_weight", None)
    model = mcopt.LinearClassifier(**options, max_time=LIMIT).fit(X, y, sample_weight=weights)
    return model.solution_.status


def by_command(file, options):
    flags = [
        f"{'-' if key == 'C' else '--'}{key.replace('_', '-')}={value}"
        for key, value in options.items()
    ]
    output = ["-o", str(file.with_suffix(".mcopt")), "--json", f"--max-time={LIMIT}"]
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
        mcopt.cli.main(["fit", str(file), "--learner=linear", *flags, *output])
    return json.loads(printed.getvalue())["status"]


def main(*chosen):
    from sklearn.datasets import dump_svmlight_file

    warnings.simplefilter("ignore")  # the table shows what stops short
    header("milliseconds", "60 rows", "estimator", "20,000 rows", "estimator", "command")
    certified = True
    for name, data, given in cases():
        if chosen and not any(word in name for word in chosen):
            continue
        runs = []
        for n in (60, 20_000):
            X, y = data(n)
            options = {key: v(len(y)) if callable(v) else v for key, v in given.items()}
            runs += [timed(way, X, y, options, budget=0.2) for way in (by_function, by_estimator)]
        if all(isinstance(value, str | float) for value in options.values()):
            with tempfile.TemporaryDirectory() as folder:
                file = Path(folder, "data.svm" if sparse.issparse(X) else "data.npz")
                if sparse.issparse(X):
                    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
                    dump_svmlight_file(X, y, str(file))
                else:
                    np.savez(file, X=X, y=y)
                runs.append(timed(by_command, file, options, budget=0.2))
        certified &= all(status == "optimal" for _, status in runs)
        cells = [f"{1e3 * seconds:.0f}{'*' * (status != 'optimal')}" for seconds, status in runs]
        row(name, *cells, *[""] * (5 - len(cells)))
    return int(not certified)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
