"""What `bench` and `compare` share: outputs, resuming, workers, and code from a user's file."""

import argparse
import contextlib
import functools
import runpy
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from .. import io
from . import options

if TYPE_CHECKING:
    from ..experiments import Comparison
    from ..experiments.table import Table

LIST: dict[str, Any] = {"type": options.comma_list, "action": "extend"}
_LATEX = "columns", "layout", "number", "spread", "caption"


def numbers(text: str) -> list[float]:
    """Read an argument such as `0.1,1,10`."""
    return [float(item) for item in options.comma_list(text)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options for output and for long runs."""
    options.add(parser, "json", "plot")
    group = parser.add_argument_group("tables")
    for flag, suffix, content in [
        ("--csv", ".csv", "a row for each run or fold"),
        ("--latex", ".tex", "the summary, as a booktabs table"),
    ]:
        file = options.output_file(suffix)
        group.add_argument(flag, type=file, metavar="FILE", help=f"write {content}")
    group.add_argument(
        "--columns",
        **LIST,
        metavar="NAMES",
        help="those of --latex, in order: the summary's own, or learners or solvers",
    )
    group.add_argument(
        "--layout",
        choices=["long", "wide"],
        help="of --latex; wide, the default for several DATA, has a column for each method",
    )
    group.add_argument("--number", metavar="FORMAT", help="of --latex, such as .3f or .1%%")
    group.add_argument(
        "--spread",
        action=argparse.BooleanOptionalAction,
        help="in --latex, scores' standard deviations (default: yes) or times' ranges (no)",
    )
    group.add_argument(
        "--caption",
        action="store_const",
        const=True,
        help="make --latex a float, with a caption that explains its numbers",
    )
    group.add_argument(
        "--rename",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="another name for a learner, solver or data set in tables and plots",
    )
    group.add_argument(
        "--short-names", action="store_true", help="CS for crammer_singer, and so on"
    )
    group.add_argument("--math", action="store_true", help="read $...$ in names as mathematics")
    group = parser.add_argument_group("long runs")
    group.add_argument(
        "--out", metavar="DIR", help="save each cell here as it ends, and resume from those saved"
    )
    workers = group.add_mutually_exclusive_group()
    workers.add_argument(
        "--jobs", "--n-jobs", type=int, metavar="N", help="processes to use; -1 for one a core"
    )
    workers.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def protect_inputs(args: argparse.Namespace, inputs: Sequence[str]) -> None:
    """Refuse to write a result over a file that is read."""
    from ..io.data.named import BUNDLED, locate

    files = [
        name if name in BUNDLED else locate(name, "train", args.data_folder) for name in inputs
    ]
    for output in filter(None, (args.csv, args.latex, args.plot, vars(args).get("rank_plot"))):
        io.check_writable(output, files)


def new_names(args: argparse.Namespace, *kinds: Iterable[str]) -> dict[str, str]:
    """Check the options for tables, before the long work. Returns the names that change."""
    from ..experiments.names import SHORT_NAMES

    if not args.latex:
        options.refuse(args, _LATEX, "without --latex")
    names, known = SHORT_NAMES.copy() if args.short_names else {}, [list(kind) for kind in kinds]
    for text in args.rename:
        # A problem's own name may have an equals sign, as in "wine, C=1".
        starts = [name for kind in known for name in kind if text.startswith(f"{name}=")]
        if not starts:
            choices = ", ".join(name for kind in known for name in kind)
            raise ValueError(f"--rename takes OLD=NEW, where OLD is one of {choices}; not {text}")
        old = max(starts, key=len)
        names[old] = text[len(old) + 1 :]
    for kind in known:
        if len({names.get(name, name) for name in kind}) < len(kind):
            raise ValueError(f"two of {', '.join(kind)} would have the same name; use --rename")
    return names


def titles(sources: Sequence[str]) -> dict[str, str]:
    """Each source under its file name, or its whole path if that is needed to tell them apart."""
    short = {Path(source).name: source for source in sources}
    return short if len(short) == len(set(sources)) else {source: source for source in sources}


def user_code(reference: str) -> tuple[str, Any]:
    """A name and what it stands for: itself, or for `FILE.py:NAME` that value of the file."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py"):
        return reference, reference
    if name not in (defined := _run_file(Path(file).resolve(), Path(file).read_bytes())):
        raise ValueError(f"{file} does not define {name}")
    return name, defined[name]


def by_name(references: Sequence[str]) -> dict[str, Any]:
    """The `user_code` of each reference. Two that share a name keep their files in it."""
    found = {reference: user_code(reference) for reference in references}
    names = [name for name, _ in found.values()]
    return {name if names.count(name) == 1 else full: one for full, (name, one) in found.items()}


@functools.cache
def _run_file(file: Path, _content: bytes) -> dict[str, Any]:
    sys.path.append(str(file.parent))  # it may import its neighbours
    try:
        return runpy.run_path(str(file))
    except Exception as error:
        raise ValueError(f"{file.name} raised {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def workers(args: argparse.Namespace) -> Iterator[dict[str, Any]]:
    """Connect to the Dask cluster, if there is one, and give an experiment's options."""
    with contextlib.ExitStack() as stack:
        if args.scheduler:
            import joblib

            try:
                from distributed import Client
            except ImportError:
                raise ValueError("--scheduler needs Dask, from the extra mcopt[dask]") from None
            stack.enter_context(Client(args.scheduler, timeout=10))
            stack.enter_context(joblib.parallel_config(backend="dask"))
        yield {"out": args.out, "n_jobs": args.jobs}


def write_files(table: "Table", args: argparse.Namespace, **drawing: Any) -> None:
    """Write the tables and plots that were asked for. A mistake in one costs none of the others."""

    def draw(path: str, picture: Callable[..., Any], **choices: Any) -> None:
        from .. import plots

        plots.save(picture(escape=not args.math, **choices), path)

    with contextlib.ExitStack() as each:
        if args.csv:
            each.callback(table.save, args.csv)
        if args.latex:
            latex = options.given(args, *_LATEX)
            each.callback(table.save, args.latex, escape=not args.math, **latex)
        if args.plot:
            each.callback(draw, args.plot, table.plot, **drawing)
        if vars(args).get("rank_plot"):
            each.callback(draw, args.rank_plot, cast("Comparison", table).critical_difference)
