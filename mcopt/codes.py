"""Output codes: build a coding matrix, measure what it guarantees, and decode scores with it."""

from .models.codes import (
    CODES,
    CodeReport,
    all_pairs,
    check_code,
    complete,
    correctable_errors,
    dense,
    describe,
    make_code,
    min_distance,
    minimal,
    one_vs_all,
    ordinal,
    repeated_columns,
    sparse,
)
from .models.decoding import DECODINGS, distances, error_bound

__all__ = [
    "CODES",
    "DECODINGS",
    "CodeReport",
    "all_pairs",
    "check_code",
    "complete",
    "correctable_errors",
    "dense",
    "describe",
    "distances",
    "error_bound",
    "make_code",
    "min_distance",
    "minimal",
    "one_vs_all",
    "ordinal",
    "repeated_columns",
    "sparse",
]
