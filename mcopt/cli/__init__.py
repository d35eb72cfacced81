"""The `mcopt` command.

Each command is a module of this package with `add_arguments(parser)` and `run(args) -> int`.
Only the chosen one is imported, so `mcopt --help` loads no numerical library.
"""

import argparse
import atexit
import contextlib
import gc
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from ..tables import printable

COMMANDS = {
    "check": "solve each learner exactly and fast, and show that the answers agree",
    "verify": "test the claims of the theory, or check a saved proof",
    "fit": "train a classifier, print its certificate and save it",
    "predict": "print a saved model's label for each row",
    "compare": "compare learners by cross-validation",
    "bench": "compare solvers by gap against time",
}

BAD_INPUT = 2
# A shell reports 128 plus the number of the signal: SIGINT and SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141

log = logging.getLogger("mcopt")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code: 0, 1 if a check or claim fails, 2 on bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Labels come back as typed in any locale.
    atexit.register(gc.freeze)  # Python's last collection would take a second after compiling.
    with _notices():
        try:
            code = _run(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
            return code
        except BrokenPipeError:
            _discard_output()
            return PIPE_CLOSED
        except KeyboardInterrupt:
            log.error("interrupted")
            return INTERRUPTED
        except (ValueError, OSError, MemoryError) as error:
            if os.environ.get("MCOPT_TRACEBACK"):
                raise
            log.error("error: %s", _describe(error))
            try:
                sys.stdout.flush()
            except OSError:
                _discard_output()
            return BAD_INPUT


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version  # Slow, so not at every start.

        print("mcopt", version("mcopt"))
        parser.exit()


def _run(argv: list[str]) -> int:
    parser = _Parser(
        prog="mcopt",
        description="Multiclass classification as convex optimisation, with certified answers.",
        epilog="Start with `mcopt check`. `mcopt COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, job in COMMANDS.items():
        chosen = commands.add_parser(name, help=job, description=f"{job.capitalize()}.")
        if argv[:1] == [name]:
            module = importlib.import_module(f".{name}", __name__)
            module.add_arguments(chosen)
            chosen.set_defaults(run=module.run)
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    try:
        args = parser.parse_args(argv)
    except SystemExit:  # Help or the version has been printed.
        return 0
    return int(args.run(args))


class _Notice(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = (line.strip() for line in record.getMessage().split("\n"))
        return "mcopt: " + printable(" ".join(filter(None, lines)))


@contextlib.contextmanager
def _notices() -> Iterator[None]:
    """Show the library's log and all warnings on stderr, one line each."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Notice())
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: log.warning("warning: %s", message)
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return str(error)


def _discard_output() -> None:
    # Python flushes stdout again as it exits, and would report the failure with a traceback.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
