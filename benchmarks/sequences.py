"""OCR (Kassel; Taskar) and CoNLL-2000 (Tjong Kim Sang and Buchholz), as lists of chains."""

import gzip
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

WINDOW = -1, 0, 1  # a token's features are the word and the tag at each of these offsets


def ocr(folder, folds):
    """Handwritten words from some folds: 128 pixels for each letter, and no constant feature."""
    with np.load(Path(folder) / "structured" / "ocr.npz") as data:
        cuts = np.cumsum(data["lengths"])[:-1]
        chosen = np.flatnonzero(np.isin(data["folds"], folds))
        X, y = np.split(data["X"].astype(float), cuts), np.split(data["y"], cuts)
    return [X[i] for i in chosen], [y[i] for i in chosen]


def conll(folder):
    """The training sentences as sparse 0/1 rows, and their chunk labels."""
    text = gzip.decompress((Path(folder) / "structured" / "conll2000.train.txt.gz").read_bytes())
    sentences = [
        [line.split() for line in s.splitlines()] for s in text.decode().strip().split("\n\n")
    ]
    names = [
        [
            (kind, offset, s[t + offset][kind] if 0 <= t + offset < len(s) else "")
            for kind in (0, 1)
            for offset in WINDOW
        ]
        for s in sentences
        for t in range(len(s))
    ]
    seen = dict.fromkeys(name for token in names for name in token)
    columns = {name: column for column, name in enumerate(seen)}
    rows = [sorted(columns[name] for name in token) for token in names]
    pointers = np.cumsum([0, *map(len, rows)])
    entries = (
        np.ones(pointers[-1]),
        np.concatenate(rows).astype(np.int32),
        pointers.astype(np.int32),
    )
    X = sparse.csr_array(entries, (len(rows), len(columns)))
    ends = np.cumsum([0, *map(len, sentences)])
    chains = [X[first:end] for first, end in pairwise(ends)]
    return chains, [[token[2] for token in s] for s in sentences]
