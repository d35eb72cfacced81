import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

HEADER = "width,height,kind\n"
BODY = "1.5,2,cat\n-3,4.25,big dog\n5,0.5,cat\n7,8,big dog\n"
CLEAN = HEADER + BODY
X = [[1.5, 2], [-3, 4.25], [5, 0.5], [7, 8]]
Y = ["cat", "big dog", "cat", "big dog"]


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


def numbered(text, start=1):
    return "".join(f"{n},{line}\n" for n, line in enumerate(text.splitlines(), start))


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return file.getvalue()


QUOTED = CLEAN.replace("big dog", '"big dog"')
ORDINARY = {
    "clean": CLEAN,
    "no header": BODY,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": QUOTED.replace(",", " "),
    "runs of spaces": each_line("  {} ".format, QUOTED.replace(",", "   ")),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "decimal commas, tabs": BODY.replace(",", "\t").replace(".", ","),
    "decimal commas, spaces": QUOTED.replace(",", " ").replace(".", ",").partition("\n")[2],
    "decimal commas, quoted": each_line(lambda s: f'"{s}"'.replace(",", '","').replace(".", ",")),
    "byte-order mark": "\ufeff" + BODY,
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "a doubled tab": CLEAN.replace(",", "\t").replace("4.25", "\t4.25"),
    "doubled tabs in most rows": (HEADER + BODY.replace(",", ",,", 7)).replace(",", "\t"),
    "a doubled tab in the header": CLEAN.replace(",", "\t").replace("height", "\theight"),
    "label first, and not in the header": "width,height\n"
    + each_line(lambda s: "{2},{0},{1}".format(*s.split(",")), BODY),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Pets, 2024\n\n" + CLEAN,
    "title as wide as the table": "Pets,,\n,,\n" + CLEAN,
    "title, no header": "Pets\n" + BODY,
    "details of an export": "Exported,2024-01-05,\nRows,4,\n\n" + CLEAN,
    "groups of columns": "size,size,animal\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# one, two, three\n" + CLEAN.replace("5,0.5", "# note\n5,0.5"),
    "commented header": "# " + CLEAN,
    "empty rows": "\n" + CLEAN.replace("cat\n", "cat\n\n") + ",,\n\n",
    "rows of spaces": CLEAN.replace("cat\n", "cat\n  \n"),
    "padded": each_line(" {} ".format, CLEAN.replace(",", " , ")),
    "padded quotes": QUOTED.replace(",", ", "),
    "trailing separator": each_line("{},".format),
    "trailing separator, rows only": HEADER + each_line("{},".format, BODY),
    "trailing separator, header only": HEADER.replace("\n", ",\n") + BODY,
    "blank first column": each_line(",{}".format),
    "pandas index": "," + HEADER + numbered(BODY, 0),
    "pandas index, saved twice": ",Unnamed: 0," + HEADER + numbered(numbered(BODY, 0), 0),
    "pandas without names": ",0,1,2\n" + numbered(BODY, 0),
    "R write.table": HEADER + numbered(BODY),
    "identifier": "Id," + HEADER + numbered(BODY),
    "label first": each_line(lambda s: "{2},{0},{1}".format(*s.split(","))),
    "label first, no header": each_line(lambda s: "{2},{0},{1}".format(*s.split(",")), BODY),
    "totals": each_line(lambda s: "{2},{0},{1}".format(*s.split(","))) + "Total,10.5,14.75\n",
    "years as names": "2019,2020,class\n" + BODY,
    "other spellings": CLEAN.replace("-3", "\u22123").replace("0.5", ".5").replace("7", "+7E0"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(pets=CLEAN),
}


@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_file_equals_the_clean_one(read, content):
    schema = read(CLEAN).schema
    trained, predicted = read(content), None
    if content not in (ORDINARY["years as names"], ORDINARY["pandas without names"]):
        unnamed = ORDINARY["label first, no header"], ORDINARY["label first, and not in the header"]
        label = {"label": 1} if content in unnamed else {}
        predicted = read(content, schema=schema, **label)
    for data in filter(None, (trained, predicted)):
        assert data.X.tolist() == X
        assert data.y.tolist() == Y


def changed(old, new):
    return CLEAN.replace(old, new)


REFUSED = [
    ("", "empty"),
    (HEADER, "no rows"),
    ("kind\ncat\ndog\ncat\n", "no feature"),
    (changed("4.25", "4.2x"), r"line 3, column 2 \('height'\): '4.2x' is not a finite number"),
    ("Pets\n\n" + changed("cat\n", "cat\n\n").replace("4.25", "oops"), "line 6, column 2"),
    (BODY.replace("1.5", "l.5"), "line 1, column 1: 'l.5'"),
    ("oops,cat\n1,dog\n2,cat\n", "line 1, column 1: 'oops'"),
    (changed("4.25", "inf"), "line 3.*not a finite number"),
    (changed("4.25", "1e999"), "line 3.*not a finite number"),
    (changed("4.25", '"4,25"'), "line 3.*--decimal"),
    (changed("4.25", ""), "line 3, column 2.*missing value.*--missing"),
    (changed("0.5,cat", "0.5,"), "line 4, column 3.*missing value"),
    (changed("-3,", ""), "line 3 has 2 values"),
    (changed("-3,", "1,2,"), "line 3 has 4 values"),
    (BODY.replace("1.5,", ""), "line 1 has 2 values"),
    (changed("2,cat", '2,"cat'), "line 2: a quotation mark"),
    (CLEAN + '1,2,"ca', "line 6: a quotation mark"),
    (changed("height", "width"), "same name"),
    ("a,b,c,d\n" + BODY, "line 1"),
    ("a;b\n1,234;x\n5,678;y\n", "decimals or thousands.*--decimal"),
    ("cost,kind\n$1.50,a\n$2.25,b\n$3,a\n", r"line 2.*'\$1.50' is not a plain number"),
    ("class,x,target\n1,2,3\n4,5,6\n", "each be the label.*--label"),
    ("x,z\n" + "".join(f"{n % 3},{n / 7}\n" for n in range(30)), "continuous.*--label"),
    ("x,z\n" + "".join(f"{n % 3},{n * n}\n" for n in range(30)), "continuous.*--label"),
    ("x,age\n" + "".join(f"{n},{30 + min(n, 25)}\n" for n in range(60)), "'age'.*continuous"),
    ("400,410,kind\n" + BODY * 2, "line 1 may be a header.*--header"),
    (changed("cat", '"c\nat"'), "line 2.*line break"),
    (changed("cat", "chât").encode("cp1252"), "line 2 is not utf-8.*--encoding"),
    (changed("cat", "c\0t"), "line 2 holds a NUL"),
    ("a,b\n" + BODY, "has 2 names, but the rows have 3"),
    ("a,b\nN,1.5,cat\nN,2.5,dog\n", "has 2 names, but the rows have 3"),
    (changed(",", "\t").replace("4.25", ""), "line 3, column 2.*missing value"),
    (changed(",", "\t").replace("4.25", "\t4\t5"), "line 3 has 5 values"),
    (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    (zipped(one="", two=""), "archive of several files"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_a_faulty_or_ambiguous_file_is_refused_with_the_cause(read, content, message):
    with pytest.raises(ValueError, match=rf"data\.txt: .*{message}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (changed("width", "größe").encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        (CLEAN.replace(",", "\t"), {"separator": "tab"}),
        ("400,410,kind\n" + BODY, {"header": 1}),
        ("1,2,3\n4,5,6\n" + CLEAN, {"header": 3}),
        (BODY, {"header": 0, "label": "3"}),
        ("age," + HEADER + numbered(BODY), {"drop": "AGE", "label": "kind"}),
        (numbered(BODY), {"drop": [1], "label": 4}),
    ],
)
def test_an_option_settles_it(read, content, options):
    data = read(content, **options)
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "colour"}, "no column 'colour'.*'width', 'height', 'kind'"),
        ({"label": 0}, "numbered 1 to 3"),
        ({"label": 3, "drop": "kind"}, "both the label and dropped"),
        ({"encoding": "klingon"}, "not a known text encoding"),
        ({"missing": "guess"}, "missing must be one of"),
        ({"index_base": 0}, "--index-base does not apply"),
    ],
)
def test_a_wrong_option_is_refused(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


def test_the_decimal_mark_settles_thousands(read):
    text = "a;b\n1,234;x\n5,678;y\n"
    assert read(text, decimal=",").X.ravel().tolist() == [1.234, 5.678]
    assert read(text, decimal=".").X.ravel().tolist() == [1234, 5678]
    assert read("a;b\n1.234,5;x\n5 678;y\n", decimal=",").X.ravel().tolist() == [1234.5, 5678]


MIXED = "size,colour,label\n1,red,a\n2,blue,b\nNA,red,a\n6,?,b\n"


def test_missing_values_are_dropped_or_filled(read):
    assert read(MIXED, missing="drop").X.tolist() == [[1, 0, 1], [2, 1, 0]]
    filled = read(MIXED, missing="fill")
    assert filled.X.tolist() == [[1, 0, 1], [2, 1, 0], [3, 0, 1], [6, 0, 1]]
    assert read("size,colour\n,\t?\n", schema=filled.schema).X.tolist() == [[3, 0, 1]]
    with pytest.raises(ValueError, match="line 4"):
        read(MIXED, schema=read(MIXED, missing="drop").schema)


def test_categorical_cells_are_taken_as_typed(read):
    text = "doors,region,label\n2,NA,a\n4,EU,b\n5more,NA,a\n"
    data = read(text, categorical=["doors", "region"])
    assert data.X.tolist() == [[1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 0, 1, 0, 1]]
    assert read(text, schema=data.schema).X.tolist() == data.X.tolist()


def test_a_table_of_text_may_have_a_header_or_not(read):
    body = "red,big,yes\nred,small,no\nblue,big,yes\n"
    named, bare = read("colour,size,buy\n" + body), read(body)
    assert named.X.tolist() == bare.X.tolist() == [[0, 1, 1, 0], [0, 1, 0, 1], [1, 0, 1, 0]]
    assert read("blue,small\n", schema=named.schema).X.tolist() == [[1, 0, 0, 1]]


def test_an_identifier_is_named_and_left_out(read, caplog):
    data = read("".join(f"GENE_{n}  0.{n}  {'ab'[n % 2]}\n" for n in range(12)))
    assert data.X.shape == (12, 1)
    assert "column 1, an identifier" in caplog.text
    assert read("GENE_X 0.5\n", schema=data.schema).X.tolist() == [[0.5]]


def test_many_categories_are_sparse(read):
    X = read("town,label\n" + "".join(f"t{n // 2},{n % 2}\n" for n in range(800))).X
    assert sparse.issparse(X)
    assert (X.shape, X.nnz) == ((800, 400), 800)


def test_spellings_of_one_category_are_never_silently_two(read, caplog):
    text = "gene,label\nAa,yes\nAA,no\nAa,Yes\n"
    with pytest.raises(ValueError, match=r"line 3.*'AA' differs from 'Aa'.*--categorical 1"):
        read(text)
    assert read(text, categorical="gene").X.tolist() == [[0, 1], [1, 0], [0, 1]]
    assert "'yes' and 'Yes' differ only in spelling" in caplog.text
    schema = read("member,label\nTrue,a\nFalse,b\n").schema
    assert read("member\nTRUE\n", schema=schema).X.tolist() == [[0, 1]]


def test_prediction_matches_columns_by_name(read, caplog):
    schema = read(MIXED, missing="drop").schema
    data = read("note,Colour,SIZE\nx,blue,7\ny,green,8\n", schema=schema)
    assert data.X.tolist() == [[7, 1, 0], [8, 0, 0]]
    assert data.y is None
    assert "'green' did not occur in training" in caplog.text
    with pytest.raises(ValueError, match="not in the header: 'colour'"):
        read("size,label\n1,a\n", schema=schema)
    with pytest.raises(ValueError, match="'big' is not a finite number"):
        read("size,colour\nbig,red\n", schema=schema)


def test_prediction_without_names_matches_by_position(read):
    schema = read(BODY).schema
    assert read("1,2\n", schema=schema).X.tolist() == [[1, 2]]
    assert read(CLEAN, schema=schema).y.tolist() == Y
    with pytest.raises(ValueError, match="4 columns, but the model takes 2"):
        read("1,2,3,4\n", schema=schema)


def test_a_label_is_not_taken_for_a_feature_where_an_identifier_was_left_out(read):
    schema = read("id,a,b,label\n1,0.5,1,0\n2,1.5,0,1\n").schema
    labelled = "0.5,7,0\n1.5,8,1\n2.5,9,0\n3.5,6,1\n"
    with pytest.raises(ValueError, match="with --label 3 or with --drop 1"):
        read(labelled, schema=schema)
    assert read(labelled, schema=schema, label=3).X[0].tolist() == [0.5, 7]
    assert read(labelled, schema=schema, drop=1).X[0].tolist() == [7, 0]
    assert read(labelled.replace(".5", ""), schema=schema).X[0].tolist() == [7, 0]


@pytest.mark.parametrize(
    ("row", "options", "labels"),
    [
        ("9,1,2,0", {}, [0]),
        ("9,1,2,0", {"drop": 1}, [0]),
        ("9,1,2", {}, None),
        ("9,1,2", {"drop": 1}, None),
        ("1,2", {}, None),
        ("1,2,0", {"label": 3}, [0]),
        ("1,2,9", {"drop": 3}, None),
    ],
)
def test_a_dropped_column_may_be_there_or_not(read, row, options, labels):
    data = read(row, schema=read("7,3,4,0\n8,5,6,1\n", drop=1).schema, **options)
    assert data.X.tolist() == [[1, 2]]
    assert labels == (None if data.y is None else data.y.tolist())


def test_several_label_columns_give_a_matrix(read):
    data = read("A1,L1,L2\n0.5,1,2\n0.7,,1\n", label=["L1", "L2"])
    np.testing.assert_array_equal(data.y, [[1, 2], [np.nan, 1]])


def test_a_frame_without_names_keeps_all_its_rows(read):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3))).assign(z=[0, 1] * 6)
    frame.columns = range(4)
    assert read(frame.to_csv(index=False)).X.tolist() == frame.to_numpy()[:, :3].tolist()


def test_too_many_classes_are_refused(read, monkeypatch):
    monkeypatch.setattr("mcopt.io.data.dataset.MAX_CLASSES", 1)
    with pytest.raises(ValueError, match="2 classes are more than the limit of 1"):
        read(CLEAN)


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    X=arrays(
        float, st.tuples(st.integers(2, 6), st.integers(1, 4)), elements=st.floats(-1e99, 1e99)
    ),
    labels=st.lists(
        st.from_regex(r'[a-zé痉][a-z0-9 ,;|"\'#=]{0,6}[a-z]', fullmatch=True), min_size=6
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    line_end=st.sampled_from(["\n", "\r\n"]),
)
def test_a_written_table_is_read_back_exactly(read, X, labels, separator, quoting, line_end):
    text, labels = io.StringIO(), labels[: len(X)]
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=line_end)
    writer.writerow([*"abcd"[: X.shape[1]], "label"])
    writer.writerows([*row, label] for row, label in zip(X.tolist(), labels, strict=True))
    data = read(text.getvalue())
    assert (data.X.tolist(), data.y.tolist()) == (X.tolist(), labels)
