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

_FILES = {"isolet": "isolet_1560", "covtype": "covtype_93k"}


@functools.cache
def load(name: str, folder: str, *, raw: bool = False, part: str = "train"):
    """Return `X, y`: a dense set as an array in [-1, 1], text as sublinear tf-idf with unit rows.

    `raw` leaves the features as they come. The "test" part is scaled as the training part is.
    """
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


def two_classes(y):
    """A binary task on all the rows: every second class against the others."""
    return np.unique(y, return_inverse=True)[1] % 2
