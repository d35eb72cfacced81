"""ARFF, Parquet and workbooks give what the same table does as CSV."""

import gzip
import io
import pickle
import sys
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from mcopt.io.data import arrow

ROWS = [
    ["size", "coat", "legs", "kind"],
    [0.1, "long", 4, "big dog"],
    [0.0, "short", 0, "cat"],
    [None, "long", 3, "NA"],
    [1e-7, None, 4, "cat"],
]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])
CSV = FRAME.to_csv(index=False)
DECLARED = """% pets
@RELATION pets

@attribute size integer
@Attribute\t'coat'\t{long, short}
@attribute legs real [0, 4]
@attribute kind {cat,'big dog',NA}
@data
"""
DENSE = DECLARED + "0.1,long,4,'big dog'\n% note\n0, short, 0, cat\n?,long,3,NA\n1e-7,?,4,cat\n"
SPARSE = DECLARED + "{0 0.1,2 4,3 'big dog'}\n{1 short}\n{0 ?, 2 3, 3 NA}\n{0 1e-7,1 ?,2 4}\n"


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    return written(book.save)


def zipped(file, content):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("pets", content)


SAME = {
    "arff": DENSE,
    "arff, windows, gzip": gzip.compress(DENSE.replace("\n", "\r\n").encode()),
    "sparse arff": SPARSE,
    "parquet": FRAME.to_parquet(),
    "parquet, with an index": FRAME.set_axis([7, 3, 9, 1]).to_parquet(),
    "parquet, categories": FRAME.astype({"coat": "category", "kind": "category"}).to_parquet(),
    "parquet, polars": written(pl.from_pandas(FRAME).fill_null(np.nan).write_parquet),
    "workbook": workbook(notes=[["Read me"], ["Pets"]], pets=ROWS, hidden=[[1, 2]]),
    "workbook, zipped": written(zipped, workbook(pets=ROWS)),
    "workbook, with a title": workbook(pets=[["Pets\n2024"], [], *([None, *r] for r in ROWS)]),
}


@pytest.mark.parametrize("missing", ["fill", "drop"])
@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_each_format_equals_csv(read, content, missing):
    expected, own = read(CSV, missing=missing), read(content, missing=missing)
    for data in (
        own,
        read(content, missing=missing, schema=expected.schema),
        read(CSV, missing=missing, schema=own.schema),
    ):
        assert sparse.csr_array(data.X).toarray().tolist() == expected.X.tolist()
        assert data.y.tolist() == expected.y.tolist()


def test_declared_categories_are_features_even_if_numbers_or_unused(read):
    text = "@relation r\n@attribute doors {2,4,5}\n@attribute z {0,1}\n@data\n2,0\n5,1\n"
    assert [part.tolist() for part in read(text)] == [[[1, 0, 0], [0, 0, 1]], [0, 1]]


def test_the_only_nominal_attribute_is_the_label_and_a_date_can_be_dropped(read):
    text = '@relation r\n@attribute z {0,1}\n@attribute date date "yyyy"\n@attribute x real\n'
    data = read(text + "@data\n1,2020,5\n0,2021,6\n", drop="date")
    assert [part.tolist() for part in data] == [[[5], [6]], [1, 0]]


def test_sparse_arff_is_never_dense(read):
    n, d = 5000, 1000
    text = "@relation r\n" + "".join(f"@attribute w{j} numeric\n" for j in range(d))
    text += "@attribute class {a,b}\n@data\n"
    text += "".join(f"{{{i % d} 2,{d} {'ab'[i % 2]}}}\n" for i in range(n))
    read(SPARSE, missing="fill")  # so that imports are not counted
    tracemalloc.start()
    X, peak = read(text).X, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (X.shape, X.sum(), X.indices.dtype) == ((n, d), 2 * n, np.int32)
    assert peak < n * d  # not even a byte for each cell


def test_parquet_types(read):
    table = pl.DataFrame({"on": [True, False], "tags": [[1], [2]], "label": [2**55 + 1, 2**55]})
    content = written(table.write_parquet)
    with pytest.raises(ValueError, match=r"'tags'\) holds .*list.*--drop 2"):
        read(content)
    data = read(content, drop="tags")
    assert (data.X.tolist(), data.y.tolist()) == ([[0, 1], [1, 0]], [2**55 + 1, 2**55])
    assert read(content, schema=data.schema).X.tolist() == data.X.tolist()


def test_arrows_threads_hold_no_memory_of_pythons():
    """A thread that let go of it while Python was exiting would abort the process."""
    content = bytes(100)
    before = sys.getrefcount(content)
    file = arrow.stream(content)
    assert sys.getrefcount(content) == before
    assert file.read() == content


def test_a_sheet_is_chosen_by_name_or_number(read):
    content = workbook(notes=[["x", "a size"]], Pets=[["x", "z"], [1.234, 1.0], ["5,5", 2]])
    with pytest.raises(ValueError, match=r"2 sheets hold data.*'notes', 'Pets' with --sheet"):
        read(content)
    for sheet in ("pets", 3):
        data = read(content, sheet=sheet, decimal=",")
        assert (data.X.tolist(), data.spelling) == ([[1.234], [5.5]], {1: "1", 2: "2"})


REFUSED = [
    (DENSE, r"line 12, column 1 \('size'\): missing value"),
    (DENSE.replace("0, short", "0, bald"), "line 11 is not valid ARFF.*bald"),
    (DENSE.replace("0, short", "x, short"), "line 11 is not valid ARFF.*numerical"),
    (DENSE.replace("0, short", "inf, short"), "line 11 has an infinite number"),
    (DENSE.replace("0, short", "short"), "line 11 is not valid ARFF"),
    (SPARSE.replace("{1 short}", "{9 1}"), "line 10 is not valid ARFF"),
    (DENSE.replace("real", "relational"), "line 6 is not valid ARFF"),
    (DECLARED, "no rows"),
    (FRAME.to_parquet(), r"row 3, column 1 \('size'\): missing value"),
    (FRAME.fillna({"size": np.inf}).to_parquet(), "row 3.*'inf' is not a finite number"),
    (FRAME.to_parquet()[:-20], "Parquet file is cut short"),
    (FRAME[:0].to_parquet(), "no rows"),
    (workbook(pets=[["Pets"], [], *ROWS]), r"line 6, column 1 \('size'\): missing value"),
    (workbook(pets=ROWS)[:-20], "cut short"),
    (workbook(), "no sheet holds data"),
    (FRAME.to_json(orient="records"), "JSON file, which mcopt does not read"),
    (FRAME.to_json(orient="records", lines=True), "JSON"),
    (FRAME.to_html(), "HTML"),
    (written(FRAME.to_feather), "Feather"),
    (written(FRAME.fillna({"coat": ""}).to_stata), "Stata"),
    (written(np.save, np.eye(2)), "NumPy array"),
    (pickle.dumps(FRAME), "pickle"),
    (bytes(range(1, 256)), "if it is not text, save it as CSV"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_faulty_or_foreign_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"data\.txt: .*{message}"):
        read(content)


@pytest.mark.parametrize("kind", ["arff", "parquet", "workbook"])
def test_an_option_of_another_format_is_refused(read, kind):
    with pytest.raises(ValueError, match="--separator does not apply"):
        read(SAME[kind], separator=";")
