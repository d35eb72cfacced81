"""What the reproductions share: the command line, data by name, and where results go."""

import argparse
import importlib
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

import matplotlib.pyplot as plt

import mcopt
from mcopt import tables
from mcopt.io import atomic_write

HERE = Path(__file__).parent
PAPERS = (
    "lecture",
    "allwein",
    "wang_scott",
    "dogan",
    "pegasos",
    "constraint",
    "kernels",
    "gallery",
    "ocr",
    "methods",
)
PAPERS += ("your_paper",)


@dataclass
class Report:
    """The results of one script, printed as they come."""

    folder: str | None = None
    offline: bool = False
    tables: dict[str, list[dict]] = field(default_factory=dict)
    figures: dict[str, plt.Figure] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)

    def load(self, name, *parts, **options):
        """`X, y` of each part of a data set in one list, or None if it is not to be had."""
        try:
            if self.offline and name not in ("iris", "wine"):
                raise ValueError("it needs outside data")
            options["folder"] = self.folder
            return [
                a for part in parts or ["train"] for a in mcopt.load_data(name, part, **options)
            ]
        except ValueError as error:
            self.skipped.append(name)
            print(f"skipped {name}: {error}", file=sys.stderr)
            return None

    def table(self, name, records):
        self.tables[name] = records
        print(f"\n{name}\n{tables.to_text(records)}", flush=True)

    def expect(self, holds, what):
        if not holds:
            self.failed.append(what)
            print(f"NOT REPRODUCED: {what}")

    def claims(self, name, *claims):
        """Tabulate claims of `mcopt verify`, each of which must pass."""
        records = []
        for result in mcopt.theory.verify(claims):
            self.expect(result.passed, result.claim.statement)
            records += [
                {
                    "claim": result.claim.name,
                    "compared": one.what,
                    "sides": f"{one.left:.8g} {one.relation} {one.right:.8g}",
                    "tolerance": f"{one.tolerance:.0e}" if one.tolerance else "0",
                }
                for one in result.comparisons
            ]
        self.table(name, records)

    def figure(self, name, rows, columns, size, **options):
        """The axes of a new figure."""
        self.figures[name], axes = plt.subplots(
            rows, columns, figsize=size, layout="constrained", squeeze=False, **options
        )
        return axes.ravel()

    def save(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, figure in self.figures.items():
            with atomic_write(folder / f"{name}.png") as file:
                figure.savefig(file, format="png", dpi=85)
            plt.close(figure)
            print(f"drew {folder / name}.png", file=sys.stderr)

    def write(self, folder):
        for name, content in self.files.items():
            folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(folder / name) as file:
                file.write(content)
            print(f"wrote {folder / name}", file=sys.stderr)

    def filled(self, page):
        """A page's text, with each table put after its `<!-- name -->` line."""
        for name, records in self.tables.items():
            old = rf"(?<=<!-- {re.escape(name)} -->\n)(\|.*\n)*"
            page = re.sub(old, lambda _, records=records: _markdown(records), page)
        return page


def _markdown(records):
    names = list(records[0])
    rows = [names, ["---"] * len(names), *([record[name] for name in names] for record in records)]
    cells = ([str(cell).replace("|", r"\|") for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in cells)


def main(argv=None, only=None):
    """Exit 1 if a result is not reproduced."""
    parser = argparse.ArgumentParser(f"python -m papers{f'.{only}' if only else ''}")
    if not only:
        parser.add_argument("papers", nargs="*", help=f"of {', '.join(PAPERS)} (default: all)")
    source, place = parser.add_mutually_exclusive_group(), parser.add_mutually_exclusive_group()
    source.add_argument("--data-folder", help="where data sets are (default: $MCOPT_DATA)")
    source.add_argument("--offline", action="store_true", help="use no outside data")
    place.add_argument("--out", type=Path, default="build/papers", help="where figures go")
    place.add_argument("--update", action="store_true", help="rewrite the pages and their figures")
    args = parser.parse_args(argv)
    names = [only] if only else args.papers or PAPERS
    if unknown := set(names) - set(PAPERS):
        parser.error(f"no paper is named {unknown.pop()!r}; choose from {', '.join(PAPERS)}")
    if args.data_folder and not Path(args.data_folder).is_dir():
        parser.error(f"the data folder {args.data_folder} does not exist")

    summary = []
    for name in names:
        script = importlib.import_module(f"papers.{name}")
        print(f"\n== {script.__doc__.splitlines()[0]}")
        script.reproduce(report := Report(args.data_folder, args.offline))
        # A page is never overwritten by a run that lacks some of its data.
        update = args.update and not report.skipped
        report.save(HERE / "figures" if update else args.out)
        report.write(args.out)
        if update:
            text = report.filled((HERE / f"{name}.md").read_text("utf-8"))
            with atomic_write(HERE / f"{name}.md") as file:
                file.write(text.encode())
        result = "NOT REPRODUCED" if report.failed else "reproduced" if report.tables else "not run"
        summary.append({"paper": name, "result": result, "data skipped": " ".join(report.skipped)})
    print(f"\n{tables.to_text(summary)}")
    return int(any(row["result"] == "NOT REPRODUCED" for row in summary))
