"""Options that commands share, each defined once.

A command adds those that it honours, singly or by group:

    options.add_data(parser)
    options.add(parser, *options.PROBLEM, "solver", "tol", "json")

An option that the user leaves out is None, and `given` omits it, so that the library's own
default applies: `Problem(X, y, **options.given(args, *options.PROBLEM))`.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .. import io

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def output_file(*suffixes: str) -> Callable[[str], str]:
    """Return an argument type for a writable file whose name ends in one of `suffixes`."""

    def file(path: str) -> str:
        if suffixes and Path(path).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{path} must end in {', '.join(suffixes)}")
        try:
            io.check_writable(path)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        return path

    return file


def comma_list(text: str) -> list[str]:
    """Split an argument such as `a,b`."""
    return [item.strip() for item in text.split(",")]


class _CostFile(argparse.Action):
    def __call__(self, _: Any, args: argparse.Namespace, path: Any, *__: Any) -> None:
        args.cost, args.cost_file = io.read_cost(path), path


_COLUMNS = {"metavar": "COLUMNS", "type": comma_list, "action": "extend"}

_GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "reading a file": {
        "label": {
            "metavar": "COLUMN",
            "help": "the label column, by name or by number from 1 (default: the evident one)",
        },
        "drop": {**_COLUMNS, "help": "columns to leave out, such as id,3"},
        "categorical": {**_COLUMNS, "help": "columns whose cells are categories, as typed"},
        "missing": {
            "choices": ["error", "drop", "fill"],
            "help": "on a missing value: stop (the default), drop the row, or fill in the "
            "column's mean or commonest category",
        },
        "encoding": {"help": "the text encoding, such as cp1252 (default: UTF-8 or UTF-16)"},
        "format": {"choices": ["csv", "libsvm"], "help": "(default: detected)"},
        "separator": {"metavar": "CHAR", "help": "a character, tab or space (default: detected)"},
        "decimal": {
            "choices": [".", ","],
            "metavar": "MARK",
            "help": "the decimal mark, . or , (default: detected); the other then groups digits",
        },
        "header": {
            "type": int,
            "metavar": "LINE",
            "help": "the line of column names, or 0 for none (default: detected)",
        },
        "sheet": {"help": "a workbook's sheet, by name or number (default: the only one)"},
        "index_base": {
            "type": int,
            "choices": [0, 1],
            "help": "the first feature number in LIBSVM (default: 1, or 0 if the file uses it)",
        },
    },
    "data": {
        "data_folder": {
            "metavar": "FOLDER",
            "help": "where to look for data sets by name (default: $MCOPT_DATA)",
        },
        "scale": {
            "choices": ["minmax", "standard", "maxabs"],
            "help": "scale each feature to [-1, 1], to mean 0 and variance 1, or by its largest "
            "magnitude, which keeps zeros (default: use features as they are)",
        },
    },
    "problem": {
        "C": {"type": float, "help": "the weight of the loss; inf for a hard margin (default: 1)"},
        "intercept": {
            "choices": ["free", "none", "penalized"],
            "help": "not penalised (the default), absent, or penalised like a weight",
        },
        "loss": {
            "help": "a named loss, such as crammer_singer, weston_watkins or logistic, with any "
            "parameters: top_k:k=3 or crammer_singer:power=2"
        },
        "penalty": {
            "help": "l2 (the default), l1, group_lasso, nuclear or elastic_net, with any "
            "parameters: elastic_net:l1=0.5,l2=2"
        },
        "cost": {
            "action": _CostFile,
            "metavar": "FILE",
            "help": "a cost matrix: the margin that each row's class needs over each column's, "
            "with the classes named or in sorted order",
        },
        "class_weight": {"choices": ["balanced"], "help": "give every class the same total weight"},
    },
    "solver": {
        "solver": {"help": "auto, newton, coordinate, kernel, subgradient, clarabel or osqp"},
        "tol": {"type": float, "help": "the relative gap to certify (default: the solver's own)"},
        "max_time": {"type": float, "metavar": "SECONDS", "help": "a limit on each solve's time"},
        "max_iter": {"type": int, "metavar": "N", "help": "a limit on each solve's outer steps"},
        "seed": {"type": int, "help": "the seed of all random choices (default: 0)"},
    },
    "output": {
        "json": {"action": "store_true", "help": "print the result as JSON"},
        "plot": {
            "type": output_file(*PLOT_SUFFIXES),
            "metavar": "FILE",
            "help": "draw the result in a .png, .svg or .pdf file",
        },
    },
}

READING = tuple(_GROUPS["reading a file"])
PROBLEM = tuple(_GROUPS["problem"])
SOLVER = tuple(_GROUPS["solver"])

DATA_HELP = (
    "a CSV, TSV, ARFF, Parquet, .xlsx, LIBSVM or .npz file, or a name such as iris, wine, digits "
    "or breast_cancer"
)


def add(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add the shared options with these names, under their headings."""
    unknown = set(names).difference(*_GROUPS.values())
    if unknown:
        raise KeyError(unknown)
    for title, group in _GROUPS.items():
        section = parser.add_argument_group(title)  # Help leaves out an empty one.
        for name in filter(names.__contains__, group):
            section.add_argument(_flag(name), **group[name])


def add_data(parser: argparse.ArgumentParser, flag: str = "data", **settings: Any) -> None:
    """Add DATA and the options that find, read and scale it. `settings` go to `add_argument`."""
    parser.add_argument(flag, **{"metavar": "DATA", "help": DATA_HELP, **settings})
    add(parser, *READING, "data_folder", "scale")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named options that the user gave."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def refuse(args: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """Stop if the user gave any of these options, which would otherwise be ignored."""
    for name in given(args, *names):
        raise ValueError(f"{_flag(name)} does not apply {reason}")


def dataset(args: argparse.Namespace, source: str | None = None, **more: Any) -> "io.Dataset":
    """Read `source`, by default DATA, without scaling it. `more` goes to `read_data`."""
    reading = given(args, *READING) | more
    if getattr(args, "kernel", None) == "precomputed":
        reading["precomputed"] = True
    return io.load_dataset(source or args.data, folder=args.data_folder, **reading)


def load(args: argparse.Namespace, source: str | None = None) -> tuple[Any, Any]:
    """Return `X, y` from `source`, by default DATA, scaled as `--scale` asks."""
    X, y = dataset(args, source)
    return io.Scaling.fit(X, args.scale).transform(X) if args.scale else X, y


def held_out(args: argparse.Namespace, source: str, schema: "io.Schema") -> "io.Dataset":
    """Read a test file with the features of the training file that `schema` describes."""
    return dataset(args, source, schema=schema, drop=None, categorical=None)


def _flag(name: str) -> str:
    return f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")
