"""Which column of a table holds the labels, and how they are read."""

import logging

import numpy as np
import pytest


@pytest.mark.parametrize(
    "labels",
    [
        ["NA", "EU", "None"],
        ["NA", "None", "null"],
        ["007", "7", "70"],
        ["1.1", "1.10", "2"],
        ["nan", "1", "?"],
    ],
)
@pytest.mark.parametrize("header", ["x,z\n", ""])
def test_labels_come_back_as_typed(read, labels, header):
    text = header + "".join(f"{n},{label}\n" for n, label in enumerate(labels))
    assert read(text).y.tolist() == labels


def test_whole_number_labels_sort_as_numbers_and_keep_their_spelling(read):
    data = read("x,z\n1,+1\n2,-1\n3,10.0\n")
    assert data.y.tolist() == [1, -1, 10]
    assert data.spelling == {1: "+1", -1: "-1", 10: "10.0"}


def test_a_word_among_numbered_labels_is_pointed_out(read, caplog):
    assert read("x,z\n1,1\n2,l\n3,2\n").y.tolist() == ["1", "l", "2"]
    assert "line 3, column 2 ('z'): 'l' is a class of its own" in caplog.text


def test_a_column_without_a_name_is_still_read(read):
    data = read("a,,\n1,2,0\n3,4,1\n")
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 2], [3, 4]], [0, 1])


def test_two_encodings_of_an_accent_are_one_label(read):
    assert read("x,z\n1,e\u0301\n2,\xe9\n3,b\n").y.tolist() == ["e\u0301", "e\u0301", "b"]


@pytest.mark.parametrize(
    ("header", "row", "position"),
    [
        ("a,b,c", "1,x,2", 1),
        ("Label,b,c", "1,x,2", 0),
        ("species,b,c", "p,x,q", 0),
        ("y,b,c", "1,2,3", 0),
        ("x,y,c", "1,2,3", 2),
        ("a,b,c", "p,q,3", 2),
    ],
)
def test_the_evident_label_is_taken_and_named(read, caplog, header, row, position):
    with caplog.at_level(logging.INFO, "mcopt"):
        assert (
            read(
                f"{header}\n{row}\n{row.translate(str.maketrans('123pqx', '456rst'))}\n"
            ).schema.label
            == position
        )
    assert f"taking column {position + 1}" in caplog.text


def headerless(kinds):
    """Return 400 rows with a column of each of these kinds."""
    rng = np.random.default_rng(0)
    values = {
        "real": rng.normal(8, 3, 400).round(2),
        "class": [1, 2, 3],
        "digit": range(10),
        "flag": [0, 1],
        "pixel": range(101),
        "age": range(30, 60),
        "income": range(1000, 9000),
        "word": ["oak", "elm", "ash"],
        "vote": ["y", "n"],
        "zero": [0],
    }
    columns = [rng.choice(values[kind], 400) for kind in kinds.split()]
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("kinds", "label"),
    [
        ("word digit digit digit", 1),
        ("class pixel pixel pixel", 1),
        ("word vote vote vote", 1),
        ("class real real income", 1),
        ("class real class real", 1),
        ("pixel pixel pixel digit", 4),
        ("digit digit digit word", 4),
        ("vote vote vote word", 4),
        ("age income flag class", 4),
        ("real real real class", 4),
        ("zero real real class", 4),
        ("real word real real", 2),
    ],
)
def test_without_a_header_the_label_is_the_end_unlike_the_features(read, kinds, label):
    assert read(headerless(kinds)).schema.label == label - 1


@pytest.mark.parametrize(
    ("kinds", "first"),
    [
        ("class real real digit", 1),
        ("vote real real class", 1),
        ("class real real word", 1),
        ("word real real vote", 1),
        ("vote pixel pixel class", 1),
        ("flag flag flag flag", 1),
        ("class class real flag", 1),
        ("real vote real class", 2),
    ],
)
def test_without_a_header_two_possible_labels_are_not_guessed(read, kinds, first):
    with pytest.raises(ValueError, match=f"--label {first} or with --label 4"):
        read(headerless(kinds))
    assert [read(headerless(kinds), label=n).schema.label for n in (first, 4)] == [first - 1, 3]


def test_a_column_declared_or_dropped_is_no_rival_for_the_label(read):
    text = headerless("class real real digit")
    assert read(text, categorical=1).schema.label == read(text, drop=1).schema.label == 3


def test_a_measurement_is_not_passed_over_for_a_feature(read):
    with pytest.raises(ValueError, match="column 4, looks continuous"):
        read(headerless("flag flag flag real"))


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("1;2;Smith, J\n3;4;Li, W\n", ["Smith, J", "Li, W"]),
        ("1,2,a;b\n3,4,c;d\n", ["a;b", "c;d"]),
        ("1,2,a|b|c|d\n3,4,e|f|g|h\n", ["a|b|c|d", "e|f|g|h"]),
        ("1\t2\ta,b\n3\t4\tc,d\n", ["a,b", "c,d"]),
        ("1,2,a 1 2 3\n3,4,b 1 2 3\n", ["a 1 2 3", "b 1 2 3"]),
        ('1 2 "a,b"\n3 4 "c,d"\n', ["a,b", "c,d"]),
        ('1 2 "a, b"\n3 4 "c, d"\n', ["a, b", "c, d"]),
        ("x z label\n1 2 a,b\n3 4 c,d\n", ["a,b", "c,d"]),
    ],
)
def test_the_separator_is_told_from_marks_inside_cells(read, text, labels):
    data = read(text)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 2], [3, 4]], labels)


def test_the_mean_of_huge_numbers_fills_a_gap(read):
    assert read("x,z\n1e308,a\n1e308,b\n,a\n", missing="fill").X.tolist() == [[1e308]] * 3


def test_many_classes_are_not_a_measurement(read):
    assert len(set(read("".join(f"{n},{n // 3}\n" for n in range(900))).y)) == 300
    measured = "x,z\n" + "".join(f"{n},{n / 8}\n" for n in range(30))
    assert read(measured, label="z", categorical="z").y[1] == "0.125"
