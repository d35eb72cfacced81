"""What every experiment returns: tidy records, and a summary to print or put in a paper."""

import dataclasses
import html
import re
import statistics
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import pandas as pd

from .. import tables
from ..io.atomic import PathLike, atomic_write
from ..problems import validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Record = dict[str, Any]
Columns = Iterable[str] | Mapping[str, str]
Layout = Literal["long", "wide"]

_FORMATS = {"gap": ".1e", "worst gap": ".1e", "warm-up (s)": ".2g", "time (s)": ".3g"}
_FORMATS |= {"p": ".2g", "mean rank": ".2f", "passes": ".4g", "primal": ".8g"}


class Style(NamedTuple):
    """The format of scores or times, and whether their `spread` over folds or seeds follows."""

    number: str | None = None
    spread: bool = True


PLAIN = Style()


def known(records: Iterable[Record], name: str) -> list[Any]:
    """The values of a column that are not None."""
    return [record[name] for record in records if record.get(name) is not None]


def average(records: Iterable[Record], name: str, kind: Any = statistics.fmean) -> Any:
    """Their mean, if there are any."""
    return kind(values) if (values := known(records, name)) else None


def statuses(records: Sequence[Record]) -> str:
    """The status that all share, or how many have each."""
    counts = Counter(record["status"] for record in records)
    return ", ".join(f"{n} {status}" if len(counts) > 1 else status for status, n in counts.items())


def first_note(records: Sequence[Record]) -> str | None:
    """A failure's note before any other."""
    failed = [one for one in records if one["status"] in ("error", "crashed")]
    return next(iter(known([*failed, *records], "note")), None)


def to_html(rows: list[Record], formats: dict[str, str], notes: list[str]) -> str:
    """A table and its notes for a notebook, which must read no markup or mathematics in them."""

    def cell(name: str, value: Any) -> str:
        text = "" if pd.isna(value) else value
        text = format(text, formats.get(name, "g")) if isinstance(text, float) else str(text)
        return (
            f"<b>{html.escape(text)}</b>" if isinstance(value, tables.Bold) else html.escape(text)
        )

    cells = [{html.escape(name): cell(name, row[name]) for name in row} for row in rows]
    table = pd.DataFrame(cells).to_html(index=False, escape=False, border=0)
    footer = "<br>".join(map(html.escape, notes))
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{footer}</p></div>'


class View(NamedTuple):
    """A summary as it is laid out: its cells, the rows under a rule, and what the numbers are."""

    rows: list[Record]
    centred: Sequence[str]
    rules: Sequence[int]
    caption: str


@dataclass(repr=False, eq=False)
class Table(ABC):
    """`records` has a dict for each run or fold. Printing shows their summary.

    The summary's long layout has a row for each case and method, and a column for each measure.
    The wide one has cases as rows and methods as columns, in a block for each measure.
    """

    records: list[Record]

    KEYS: ClassVar[tuple[str, str]]  # the columns that name a case, and a method
    ALIASES: ClassVar[Mapping[str, str]] = {}  # from a record's name for a column to the summary's
    SPREAD: ClassVar[bool]  # in LaTeX, unless the caller says

    @property
    def frame(self) -> pd.DataFrame:
        """The records, a row each."""
        return pd.DataFrame(self.records)

    @property
    def caption(self) -> str:
        """What the summary's numbers are."""
        return self._long().caption

    @abstractmethod
    def plot(self, *, escape: bool = True, ax: "Axes | None" = None) -> "Axes":
        """A picture of the result."""

    def renamed(self, names: Mapping[str, str]) -> Self:
        """The same results, with those cases and methods that are in `names` renamed."""
        table = dataclasses.replace(self, records=self._renamed(self.records, names))
        for key in self.KEYS:
            new = Counter(names.get(name, name) for name in self._names(key))
            if (most := new.most_common(1)[0])[1] > 1:
                raise ValueError(f"more than one {key} would have the name {most[0]!r}")
        return table

    def to_latex(
        self,
        *,
        escape: bool = True,
        columns: Columns | None = None,
        layout: Layout | None = None,
        number: str | None = None,
        spread: bool | None = None,
        caption: bool | str = False,
        label: str | None = None,
    ) -> str:
        """The summary as a booktabs `tabular`.

        escape: False keeps the mathematics and commands in names.
        columns: those to show, in order: the summary's own, or methods. A dict gives each a new
            heading. Bold and ranks are among the methods that are shown.
        layout: "wide", the default for several data sets or problems, or "long".
        number: the format of scores or times, such as ".3f", or ".1%" for per cent.
        spread: whether to add each score's standard deviation, as by default; or each time's
            range, which is left out by default, because three of them overrun a page.
        caption: a text, or True for one that explains the numbers. It makes a `table` float.
        label: for that float.
        """
        view = self._view(columns, layout, Style(number, self.SPREAD if spread is None else spread))
        body = tables.to_latex(
            view.rows, _FORMATS, escape=escape, centred=view.centred, rules=view.rules
        )
        if label is not None and not (caption and re.fullmatch(r"[\w:.+/ -]+", label)):
            raise ValueError("a label needs a caption, and only letters, digits and :.+/_-")
        if not caption:
            return body
        convert = tables.escape_latex if escape else tables.keep_latex
        text = convert(view.caption if caption is True else caption)
        head = [r"\begin{table}", r"\centering", rf"\caption{{{text}}}"]
        head += [rf"\label{{{label}}}"] * (label is not None)
        return "\n".join([*head, r"\medskip", body, r"\end{table}"])

    def to_csv(self) -> str:
        """The records as CSV."""
        return tables.to_csv(self.records)

    def to_json(self) -> str:
        """The records as JSON."""
        return tables.to_json(self.records)

    def save(self, path: PathLike, **latex: Any) -> None:
        """Write the records (.csv, .json) or the summary (.txt; .tex, as `to_latex(**latex)`)."""
        suffix = Path(path).suffix.lower()
        if suffix == ".tex":
            text = self.to_latex(**latex)
            with atomic_write(path) as file:
                file.write(f"{text}\n".encode())
        elif latex:
            raise ValueError(f"{' and '.join(latex)} can only be given for a .tex file")
        else:
            tables.write(self._long().rows if suffix == ".txt" else self.records, path, _FORMATS)

    def __repr__(self) -> str:
        view, (appendix, notes) = self._long(), self._appendix()
        starred = [
            {name: f"{c} *" if isinstance(c, tables.Bold) else c for name, c in row.items()}
            for row in view.rows
        ]
        shown = [tables.to_text(rows, _FORMATS) for rows in (starred, appendix) if rows]
        notes = [view.caption.replace("Bold marks", "* marks"), *notes, *self._notes()]
        return "\n\n".join([*shown, "\n".join(map(tables.printable, notes))])

    def _repr_html_(self) -> str:
        view, (appendix, notes) = self._long(), self._appendix()
        main = to_html(view.rows, _FORMATS, [view.caption, *self._notes()])
        return main + (to_html(appendix, _FORMATS, notes) if appendix else "")

    @abstractmethod
    def _rows(self, style: Style = PLAIN) -> list[Record]:
        """The long summary as people read it, with the best cells in bold, and a "note"."""

    @abstractmethod
    def _caption(self, shown: Sequence[str], wide: bool, style: Style) -> str:
        """What the numbers in these columns of the summary are."""

    @abstractmethod
    def _take(self, places: Sequence[int]) -> Self:
        """The table of these records."""

    @property
    @abstractmethod
    def _measures(self) -> Sequence[str]:
        """The columns that the wide layout shows by default."""

    @property
    @abstractmethod
    def _on_request(self) -> Sequence[str]:
        """The columns that the long layout leaves out by default."""

    @abstractmethod
    def _without_status(self, row: Record, measure: str) -> Any:
        """A cell as it is shown where no column says that its runs failed or stopped short."""

    def _heading(self, name: str) -> str:
        """The summary's own name for a column."""
        return self.ALIASES.get(name, name)

    def _last_row(self, measure: str) -> tuple[str, Sequence[Any]] | None:
        """The name and cells of a row that sums up a block of the wide layout."""
        return None

    def _appendix(self) -> tuple[list[Record], list[str]]:
        """A table and notes to print after the summary."""
        return [], []

    def _notes(self) -> list[str]:
        keys = self.KEYS[len(self._names(self.KEYS[0])) == 1 :]
        return [
            f"{', '.join(row[key] for key in keys)}: {' '.join(row['note'].split())}"
            for row in self._rows()
            if row["note"]
        ]

    def _view(self, columns: Columns | None, layout: Layout | None, style: Style) -> View:
        (case, method), methods = self.KEYS, self._names(self.KEYS[1])
        try:
            format(1.0, style.number or "")
        except (TypeError, ValueError):
            raise ValueError(f"number must be a format like '.3f', not {style.number!r}") from None
        if not isinstance(columns, Mapping):
            listed = [columns] if isinstance(columns, str) else columns
            columns = {} if listed is None else dict.fromkeys(listed, "")
        headings = {c if c in methods else self._heading(c): new for c, new in columns.items()}
        for name in headings:
            validation.one_of(name, "each column", [*self._rows()[0], *methods])
        chosen = [name for name in headings if name in methods and name not in self.KEYS]
        if layout is None:
            is_wide = method not in headings and (chosen or len(self._names(case)) > 1)
            layout = "wide" if is_wide else "long"
        validation.one_of(layout, "layout", ("long", "wide"))

        table = self
        if chosen:
            places = self.frame.groupby([case, method]).indices
            cells = [(one, name) for one in self._names(case) for name in chosen]
            table = self._take([place for cell in cells for place in places[cell]])
        own = [name for name in headings if name not in chosen]
        if layout == "wide":
            return table._wide([name for name in own if name not in self.KEYS], headings, style)
        return table._long(own, headings, style)

    def _long(
        self,
        chosen: Sequence[str] = (),
        headings: Mapping[str, str] | None = None,
        style: Style = PLAIN,
    ) -> View:
        rows, headings = self._rows(style), headings or {}
        keys = self.KEYS[len(self._names(self.KEYS[0])) == 1 :]
        hidden = *self.KEYS, *self._on_request, "note"
        used = [name for name in rows[0] if name not in hidden and known(rows, name)]
        names = [*(key for key in keys if key not in chosen), *(chosen or used)]
        shown = _distinct([headings.get(name) or name for name in names])
        for row in rows:
            if "status" not in names:
                row |= {name: self._without_status(row, name) for name in self._measures}
            row[self.KEYS[1]] = headings.get(row[self.KEYS[1]]) or row[self.KEYS[1]]
        cells = [
            {new: _cell(name, new, row[name]) for name, new in zip(names, shown, strict=True)}
            for row in rows
        ]
        rules = range(0, len(rows), len(self._names(self.KEYS[1])))
        return View(cells, [], rules, self._caption(names, False, style))

    def _wide(self, chosen: Sequence[str], headings: Mapping[str, str], style: Style) -> View:
        (case, method), measures = self.KEYS, chosen or self._measures
        methods, cases = self._names(method), self._names(case)
        names = [""] * (len(measures) > 1) + [case, *methods]
        shown = _distinct([headings.get(name) or name for name in names])
        rows = {(row[case], row[method]): row for row in self._rows(style)}
        lines: list[list[Any]] = []
        rules = []
        for measure in measures:
            block = []
            for one in cases:
                values = (self._without_status(rows[one, name], measure) for name in methods)
                block.append([one, *(_cell(measure, "", value) for value in values)])
            rules.append(len(lines))
            if last := self._last_row(measure):
                rules.append(len(lines) + len(block))
                block.append([last[0], *last[1]])
            titles = [headings.get(measure) or measure, *[""] * (len(block) - 1)]
            lines += [
                [title, *line][-len(names) :] for title, line in zip(titles, block, strict=True)
            ]
        cells = [dict(zip(shown, line, strict=True)) for line in lines]
        return View(cells, shown[-len(methods) :], rules, self._caption(measures, True, style))

    def _names(self, key: str) -> list[str]:
        return list(dict.fromkeys(record[key] for record in self.records))

    def _renamed(self, records: Iterable[Record], names: Mapping[str, str]) -> list[Record]:
        return [one | {key: names.get(one[key], one[key]) for key in self.KEYS} for one in records]

    def _groups(self, outer: str, inner: str) -> dict[str, dict[str, list[Record]]]:
        groups: dict[str, dict[str, list[Record]]] = {}
        for record in self.records:
            groups.setdefault(record[outer], {}).setdefault(record[inner], []).append(record)
        return groups


def _cell(name: str, heading: str, value: Any) -> Any:
    """A value that keeps its column's format under another heading."""
    is_moved = heading != name and isinstance(value, float) and name in _FORMATS
    return format(value, _FORMATS[name]) if is_moved else value


def _distinct(headings: Iterable[str]) -> list[str]:
    """Headings are keys, so a repeat gets a space after it."""
    seen: list[str] = []
    for heading in headings:
        while heading in seen:
            heading += " "
        seen.append(heading)
    return seen
