"""The one reader of data files."""

from typing import Any

import numpy as np
from scipy import sparse

from .atomic import PathLike
from .dataset import Dataset, Schema


def read_data(path: PathLike, *, schema: Schema | None = None) -> Dataset:
    """Read a LIBSVM file, or a clean CSV file whose last column is the label."""
    X: Any
    if ".csv" in str(path):
        import pandas as pd

        frame = pd.read_csv(path)
        X, y = frame.iloc[:, :-1].to_numpy(float), np.array(frame.iloc[:, -1].tolist())
        return Dataset(X, y, Schema(X.shape[1]))
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(str(path), zero_based=False)
    X = sparse.csr_array(X)
    if schema:
        X.resize(X.shape[0], schema.features)
    return Dataset(X, y.astype(int), Schema(X.shape[1], index_base=1))
