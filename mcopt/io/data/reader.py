"""The one reader of data files: it unpacks the bytes and hands them to the format's parser."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..atomic import PathLike
from . import typed
from .cells import Cells
from .dataset import Dataset, Schema
from .delimited import split_columns
from .libsvm import is_libsvm, read_libsvm
from .npz import read_npz
from .options import Options
from .tabular import read_table

_DECOMPRESSORS: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"\xfd7zXZ": lzma.decompress,
    **{b"BZh%d1AY" % level: bz2.decompress for level in range(1, 10)},
}
_DAMAGE = (EOFError, OSError, ValueError, RuntimeError, zlib.error, lzma.LZMAError)

# How each format that we do not read begins.
_UNREAD = {
    "a JSON file": rb'\s*(\[\s*)*\{\s*"|\s*\[\s*\[',
    "an XML or HTML file": rb"(?i)\s*<(\?xml|!doctype|html|table)",
    "a Feather or Arrow file": rb"ARROW1\0|FEA1\0|\xff{4}",
    "an ORC or Avro file": rb"ORC[\0-\x1f]|Obj\x01",
    "an HDF5 or NetCDF file": rb"\x89HDF|CDF[\x01\x02]",
    "a MATLAB file": rb"MATLAB \d\.\d MAT",
    "an R data file": rb"(RD[AX]\d\n)?X\n\0",
    "an SPSS, Stata or SAS file": rb"\$FL[23]@|<stata_dta>|[q-s][\x01\x02]\x01\0|\0{12}\xc2\xea",
    "an SQLite database": rb"SQLite format 3",
    "a pickle": rb"\x80[\x02-\x05]",
    "a single NumPy array": rb"\x93NUMPY",
    "a PDF file or a picture": rb"%PDF-|\x89PNG|\xff\xd8\xff",
    "a tar, 7z, RAR or Zstandard archive": rb"(?s).{256}\0ustar|7z\xbc\xaf|Rar!\x1a|\(\xb5/\xfd",
}
_READ = "CSV, ARFF, Parquet, a workbook, LIBSVM or .npz"


def read_data(path: PathLike, *, schema: Schema | None = None, **options: Any) -> Dataset:
    """Read a CSV, ARFF, Parquet, workbook, LIBSVM or .npz file: `X, y = read_data(path)`.

    The layout is detected. Where it is ambiguous, a ValueError names the option that settles it.
    A column is given by its name, or by its number counting from 1.

    - `label`: the label column. A list of columns gives a matrix `y`, such as ranks.
    - `drop`: columns to leave out.
    - `categorical`: columns whose cells are categories as typed, even numbers and `NA`.
    - `weights`: the column of row weights, which become the result's `weights`.
    - `missing`: `"error"` (the default), `"drop"` the row, or `"fill"` in the column's mean or
      commonest category.
    - `encoding`, `format` (`"csv"` or `"libsvm"`), `separator`, `decimal` (`"."` or `","`).
    - `header`: the line of column names, or 0 for none.
    - `sheet`: a workbook's sheet, by its name or its number.
    - `index_base`: the number of a LIBSVM file's first feature, 0 or 1.
    - `precomputed`: the file holds a kernel's values. In LIBSVM's format, feature 0 numbers the
      training rows, and the result has a column for each of them.
    - `multilabel`: read LIBSVM labels such as `1,4` into a 0/1 matrix `y`.
    - `label_base`: the label of that matrix's first column, 0 or 1.
    - `schema`: a training set's or a model's. The file gets the same features, and needs no labels.
    """
    choices = Options(**options)
    with opened(path, choices) as (form, content):
        if form in ("npz", "libsvm"):
            return (read_npz if form == "npz" else read_libsvm)(content, choices, schema)
        return read_table(columns_of(form, content, choices, schema), choices, schema)


@contextlib.contextmanager
def opened(path: PathLike, options: Options) -> Iterator[tuple[str, bytes]]:
    """Give a file's format and its plain content, and name the file in any error."""
    try:
        yield _identify(_unpack(Path(path).expanduser().read_bytes()), Path(path), options)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def columns_of(form: str, content: bytes, options: Options, schema: Schema | None) -> list[Cells]:
    """Return the columns of a table in any format."""
    if form == "arff":
        options.allow_columns_and("encoding", kind="an ARFF file")
        return typed.arff_columns(content)
    if form == "parquet":
        options.allow_columns_and(kind="a Parquet file")
        return typed.parquet_columns(content)
    if form == "workbook":
        options.allow_columns_and("sheet", "header", "decimal", kind="a workbook")
        return split_columns(*typed.sheet_as_csv(content, options), schema)
    options.allow_columns_and("encoding", "format", "separator", "header", "decimal", kind="CSV")
    return split_columns(content, options, schema)


def _identify(content: bytes, path: Path, options: Options) -> tuple[str, bytes]:
    if content.startswith(b"PAR1\x15"):
        return "parquet", content
    if form := _container(content):
        return form, content
    for name, start in _UNREAD.items():
        if not options.format and re.match(start, content):
            raise ValueError(f"this is {name}, which mcopt does not read; save it as {_READ}")
    content = _as_utf8(content, options.encoding or json.detect_encoding(content))
    if not content or content.isspace():
        raise ValueError("the file is empty")
    if not options.format and re.match(rb"(?i)(\s*%.*\n)*+\s*@(relation|attribute)\s", content):
        return "arff", content
    return options.format or ("libsvm" if is_libsvm(content, path) else "csv"), content


def _members(content: bytes) -> list[str]:
    """Return the files in a zip archive, and none for anything else."""
    if not content.startswith(b"PK\x03\x04"):
        return []
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    return [name for name in names if not name.endswith("/") and not name.startswith("__MACOSX/")]


def _container(content: bytes) -> str | None:
    """Name the format if it is one that holds several files of its own."""
    names = _members(content)
    in_zip = any(name.startswith(("xl/", "content.xml")) for name in names)  # .xlsx and .ods
    if in_zip or content.startswith(b"\xd0\xcf\x11\xe0"):  # .xls
        return "workbook"
    return "npz" if any(name.endswith(".npy") for name in names) else None


def _unpack(content: bytes) -> bytes:
    """Undo any compression."""
    try:
        for magic, decompress in _DECOMPRESSORS.items():
            content = decompress(content) if content.startswith(magic) else content
        if len(names := _members(content)) == 1 and not _container(content):
            content = zipfile.ZipFile(io.BytesIO(content)).read(names[0])
        if not _members(content) or _container(content):
            return content
    except (*_DAMAGE, zipfile.BadZipFile) as error:
        raise ValueError(f"the compressed file is cut short or damaged ({error})") from None
    raise ValueError("this is an archive of several files; unpack it, and name one table")


def _as_utf8(content: bytes, encoding: str) -> bytes:
    """Return the text as UTF-8, which Arrow parses, with every kind of line end as a newline."""
    try:
        if not (encoding == "utf-8" and content.isascii()):
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        at, fault = error.start, f"is not {encoding} text"
    else:
        if (at := content.find(b"\0")) < 0:
            plain = b"\r" not in content  # One byte is far quicker to look for than two.
            return content if plain else content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        fault = "holds a NUL character"
    line = content.count(b"\n", 0, at) + 1
    raise ValueError(
        f"line {line} {fault}; name the file's encoding, as in --encoding cp1252 or --encoding "
        f"utf-16, or if it is not text, save it as {_READ}"
    )
