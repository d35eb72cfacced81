"""`mcopt predict MODEL DATA`: one label a line, spelt as in the training file."""

import argparse
import logging
import sys
from typing import Any

import numpy as np

from .. import io, tables
from ..io.data.labels import identity
from ..io.models.model import no_label_matches
from ..models import Classifier
from . import options

log = logging.getLogger("mcopt")

ROWS_AT_ONCE = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("model", metavar="MODEL", help="a file from `mcopt fit` or `mcopt.save`")
    parser.add_argument("data", metavar="DATA", help=options.DATA_HELP)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--scores", action="store_true", help="print each class's score instead, as CSV")
    add("--probabilities", action="store_true", help="or its probability, if the model has them")
    reading = [name for name in options.READING if name != "categorical"]
    options.add(parser, *reading, "data_folder")


def run(args: argparse.Namespace) -> int:
    """Print the predictions, and the accuracy if the data has labels."""
    model = io.load(args.model)
    if not isinstance(model.predictor, Classifier):
        job = "ranks labels" if hasattr(model.predictor, "intercept") else "has structured outputs"
        raise ValueError(f"{args.model} {job}; use it in Python, through mcopt.load")
    if args.probabilities:
        model.predict_proba(np.empty((0, model.schema.features)))  # Refuse before any output.
    data = options.dataset(args, schema=model.schema)
    labels = [model.spelling.get(label, str(label)) for label in model.classes_.tolist()]
    # A terminal would obey any control characters in a label.
    shown = list(map(tables.printable, labels)) if sys.stdout.isatty() else labels
    if as_table := args.scores or args.probabilities:
        print(tables.csv_rows([labels]))
    chosen = []
    for start in range(0, data.X.shape[0], ROWS_AT_ONCE):
        scores = _class_scores(model, X := data.X[start : start + ROWS_AT_ONCE])
        chosen.append(scores.argmax(axis=1))
        if as_table:
            values = model.predict_proba(X) if args.probabilities else scores
            print("\n".join(",".join(map(repr, row)) for row in values.tolist()))
        else:
            print("\n".join(shown[number] for number in chosen[-1].tolist()))
    sys.stdout.flush()
    if data.y is not None:
        _report_accuracy(np.concatenate(chosen), labels, data)
    return 0


def _class_scores(model: io.Model, X: Any) -> Any:
    """Return one score for each class. Two classes share their difference, half each."""
    scores = model.decision_function(X)
    return scores if scores.ndim == 2 else np.column_stack([-scores, scores]) / 2


def _report_accuracy(chosen: Any, labels: list[str], data: io.Dataset) -> None:
    # A label matches as typed or, failing that, by value: 1.0 in one file may be 1 in another.
    exact = {label: number for number, label in enumerate(labels)}
    by_value = {identity(label): number for number, label in enumerate(labels)}
    values, rows = np.unique(data.y, return_inverse=True)
    texts = [data.spelling.get(value, str(value)) for value in values.tolist()]
    truth = np.array([exact.get(text, by_value.get(identity(text), -1)) for text in texts])[rows]
    labelled = np.array([text in exact or text not in ("", "?") for text in texts])[rows]
    if labelled.any() and (truth < 0).all():
        example = texts[rows[labelled.argmax()]]
        log.warning("accuracy is not reported, since %s", no_label_matches([example], labels))
    elif labelled.any():
        right, total = np.sum(truth == chosen), labelled.sum()
        unseen = np.sum(labelled & (truth < 0))
        note = f"; {unseen:,} with a label not seen in training" if unseen else ""
        log.info("accuracy %s", f"{right / total:.2%} ({right:,} of {total:,} rows{note})")
