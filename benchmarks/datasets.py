"""The benchmarks' data, loaded and scaled one way for all of them."""

import functools

import numpy as np
from scipy import sparse

import mcopt

DENSE = (
    *("digits", "dna", "vowel", "yeast", "pendigits"),
    *("satimage", "letter", "usps", "isolet", "covtype"),
)
TEXT = ("news20", "ohsumed", "banking77", "clinc150")
COME_SCALED = ("dna", "usps", "isolet")  # dna is 0/1, and the other two lie in [-1, 1]
RAW = tuple(name for name in DENSE if name not in COME_SCALED)
EMBEDDINGS = {"embed60": (6000, 60), "embed150": (9000, 150), "embed1000": (10_000, 1000)}

_FILES = {"isolet": "isolet_1560", "covtype": "covtype_93k"}


@functools.cache
def load(name: str, folder: str, *, raw: bool = False, part: str = "train"):
    """Return `X, y`: a dense set as an array in [-1, 1], text as sublinear tf-idf with unit rows.

    `raw` leaves the features as they come. The "test" part is scaled as the training part is.
    """
    if name in EMBEDDINGS:
        return embeddings(*EMBEDDINGS[name])
    scale = None if raw or name in COME_SCALED or name in TEXT else "minmax"
    X, y = mcopt.load_data(_FILES.get(name, name), part, folder=folder, scale=scale)
    if name not in TEXT:
        return np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X), y
    if not raw:
        from sklearn.feature_extraction.text import TfidfTransformer

        counts = X if part == "train" else load(name, folder, raw=True)[0]
        X = TfidfTransformer(sublinear_tf=True).fit(counts).transform(X)
    X = sparse.csr_array(X)  # scikit-learn's SVMs take only 32-bit indices
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def embeddings(n, K, d=384):
    """Unit rows like an encoder's: a common direction, a falling spectrum, classes in families."""
    rng = np.random.default_rng(0)
    y, families = rng.permutation(n) % K, rng.normal(size=(K // 8, d))
    centres = 0.7 * families[np.arange(K) % len(families)] + 0.5 * rng.normal(size=(K, d))
    X = centres[y] + 1.3 * rng.normal(size=(n, d)) + 0.6 * rng.normal(size=d)
    X = X / np.sqrt(1 + np.arange(d) / 8) @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def two_classes(y):
    """A binary task on all the rows: every second class against the others."""
    return np.unique(y, return_inverse=True)[1] % 2
