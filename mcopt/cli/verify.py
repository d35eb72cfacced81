"""`mcopt verify`: test the claims of the theory, or check saved proofs."""

import argparse
import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from .. import tables
from ..proofs.rational import document
from ..proofs.rational.program import Flaw
from ..proofs.rational.values import written
from ..theory.claims import CLAIMS, results, select
from ..theory.exact.latex import title
from ..theory.exact.proof import finding
from . import options

log = logging.getLogger("mcopt")

_FOR_DATA = (*options.READING, "data_folder", "scale", "C", "intercept")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "claims",
        nargs="*",
        metavar="CLAIM|FILE",
        help="a claim's name, or a source such as lecture, allwein or myths (default: all); "
        "or a proof that was saved as JSON",
    )
    parser.add_argument("--list", action="store_true", help="name the claims, and run none")
    options.add_data(parser, "--data", help=f"test claims on your data: {options.DATA_HELP}")
    options.add(parser, "C", "intercept", "seed", "json")


def run(args: argparse.Namespace) -> int:
    """Print each result as it comes. Exit 1 if a claim or a proof fails."""
    if any(map(_is_file, args.claims)):
        return _check_files(args)
    if args.list:
        options.refuse(args, ("data", "seed", *_FOR_DATA), "to --list")
        records = [claim.record() for claim in select(args.claims)]
        for record in [] if args.json else records:
            record["--data"] = "yes" if record.pop("takes_data") else None
            record["statement"] = record.pop("statement")  # The long column goes last.
        print(tables.to_json(records) if args.json else tables.to_text(records))
        return 0
    if args.data is None:
        options.refuse(args, _FOR_DATA, "without --data")
    chosen = select(args.claims)
    data = None if args.data is None else options.load(args)
    found = []
    for result in results(args.claims, data, **options.given(args, "seed", "C", "intercept")):
        found.append(result)
        if not args.json:
            print(f"{result}\n", flush=True)
    if len(found) < len(chosen):
        log.info("left out %d claims that are not about a data set", len(chosen) - len(found))
    counts = Counter(result.verdict for result in found)
    failed = [result.claim.name for result in found if result.passed is False]
    if args.json:
        print(tables.to_json([result.record() for result in found]))
    else:
        print(
            f"{counts['holds']} hold, {counts['refuted']} myths refuted, "
            f"{counts['vacuous']} vacuous (not passes), {len(failed)} fail"
            + (f": {', '.join(failed)}" if failed else "")
        )
    return 1 if failed else 0


def _is_file(argument: str) -> bool:
    """A claim's name wins over a file's, and has no dot or slash."""
    known = {name for claim in CLAIMS.values() for name in (claim.name, claim.source)}
    path = Path(argument)
    if argument.lower().replace("_", "-") in known:
        return False
    return bool(path.suffix) or path.name != argument or path.is_file()


def _check_files(args: argparse.Namespace) -> int:
    options.refuse(args, ("data", "seed", *_FOR_DATA), "to a saved proof")
    if args.list or not all(map(_is_file, args.claims)):
        raise ValueError("give either claims or saved proofs, and --list only with claims")
    records = [_checked(path) for path in args.claims]
    if args.json:
        print(tables.to_json(records))
    for record in [] if args.json else records:
        verdict = "proved" if record["passed"] else "FAILS"
        lines = f"{record['file']}: {verdict}", record["problem"], record["finding"]
        print(*map(tables.printable, filter(None, lines)), sep="\n  ")
    return 0 if all(record["passed"] for record in records) else 1


def _checked(path: str) -> dict[str, Any]:
    record = {"file": path, "passed": False, "problem": None, "finding": None, "value": None}
    try:
        statement, value = document.check(json.loads(Path(path).read_bytes()))
    except Flaw as flaw:
        return record | {"finding": str(flaw)}
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {path} as a proof: {error}") from None
    return record | {
        "passed": True,
        "problem": title(statement),
        "finding": finding(value),
        "value": None if value is None else written(value),
    }
