import gzip
import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import mcopt
from mcopt.io import Schema


def test_base_and_width_come_from_the_training_file(read, caplog):
    schema = read("0 0:5 2:1\n1 1:7\n").schema
    assert read("1 1:7\n", schema=schema).X.toarray().tolist() == [[0, 7, 0]]
    assert read("1 1:7 9:1\n", schema=schema).X.toarray().tolist() == [[0, 7, 0]]
    assert "ignoring features beyond 2" in caplog.text


def test_feature_zero_is_refused_by_a_model_that_counts_from_one(read):
    schema = read("0 1:5 2:1\n1 1:7\n").schema
    with pytest.raises(ValueError, match=r"line 2 has feature 0.*--index-base"):
        read("1 1:1\n1 0:7\n", schema=schema)
    assert read("1 0:7\n", schema=schema, index_base=0).X.toarray().tolist() == [[7, 0]]


def test_an_unknown_base_is_not_guessed(read):
    with pytest.raises(ValueError, match="--index-base"):
        read("1 1:7\n", schema=Schema(3))
    assert read("1 3:7\n", schema=Schema(3)).X.toarray().tolist() == [[0, 0, 7]]


@pytest.mark.parametrize(
    "text",
    [
        "0\n1 3:2 1:4\n",
        "\ufeff# made today, by me\r\n\r\n0 # empty\r\n1\t1:4.0  3:2e0 \r\n",
        "0 qid:1\n1 qid:2 1:4 2:0 3:2 # 4:1",
    ],
)
def test_rows(read, text):
    X, y = read(text)
    assert (X.toarray().tolist(), y.tolist()) == ([[0, 0, 0], [4, 0, 2]], [0, 1])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 1:1 1:2", "feature 1 twice"),
        ("0 2:1 1:1 2:0", "feature 2 twice"),
        ("0 1:nan", "not a finite number"),
        ("0 1:1,5", "not a finite number"),
        ("0 1:", "not a finite number"),
        ("0 3000000000:1", "limit of 100,000,000 features"),
        ("0 -1:1", "feature's number"),
        ("0 1:1 2", "index:value"),
        ("0 1:1:1", "index:value"),
        ("1:1", "no label"),
        ("1,2 1:1", "several labels"),
        ("end", "not a row"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(read, monkeypatch, row, message):
    monkeypatch.setattr("mcopt.io.data.libsvm.BLOCK_BYTES", 5)
    with pytest.raises(ValueError, match=f"line 4.*{message}"):
        read(f"1 1:1\n# note\n0\n{row}\n1 2:1\n")


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1], range(12)], ids=str)
def test_a_precomputed_kernel_is_not_taken_for_features(read, order):
    def rows(values):
        file, table = io.BytesIO(), np.c_[1 + np.arange(len(values)), values]
        dump_svmlight_file(table[list(order)], np.arange(len(values)) % 2, file)
        return file.getvalue()

    X = np.random.default_rng(0).normal(size=(len(order), 4))
    with pytest.raises(ValueError, match=r"precomputed kernel.*--index-base 0"):
        read(rows(X @ X.T))
    forced = read(rows(X @ X.T), index_base=0)
    assert read(rows(X @ X.T), schema=forced.schema).X.shape == (len(X), len(X) + 1)
    assert read(rows(X)).X.shape == (len(X), 5)


def test_too_many_weights_are_refused(read):
    with pytest.raises(ValueError, match="20 classes x 90,000,000 features"):
        read("".join(f"{k} 90000000:1\n" for k in range(20)))


def test_labels(read):
    data = read("+1 1:1\n-1 1:2\n1.0 1:3\n")
    assert (data.y.tolist(), data.spelling) == ([1, -1, 1], {1: "+1", -1: "-1"})
    assert read("007 1:1\n7 1:2\nNA 1:3\n").y.tolist() == ["007", "7", "NA"]
    assert read("0,2 1:1\n1:2\n", multilabel=True).y.tolist() == [[1, 0, 1], [0, 0, 0]]
    assert read("1:2\n", schema=data.schema).y is None
    with pytest.raises(ValueError, match="continuous"):
        read("".join(f"{n / 7} 1:1\n" for n in range(30)))
    with pytest.raises(ValueError, match="--label does not apply"):
        read("0 1:1\n", label=1)


FROM_1, FROM_0 = "1,2 1:1\n3 1:2\n", "0,1 1:1\n2 1:2\n"


@pytest.mark.parametrize("text", [FROM_1, FROM_0])
def test_labels_count_from_1_unless_the_file_uses_0(read, text):
    assert read(text, multilabel=True).y.tolist() == [[1, 1, 0], [0, 0, 1]]


def test_the_label_base_can_be_named(read):
    assert read(FROM_1, multilabel=True, label_base=0).y.tolist() == [[0, 1, 1, 0], [0, 0, 0, 1]]
    with pytest.raises(ValueError, match="line 1 has label 0"):
        read(FROM_0, multilabel=True, label_base=1)
    with pytest.raises(ValueError, match="only with multilabel"):
        read("1 1:1\n", label_base=1)


def test_a_test_file_gets_the_training_files_labels(read, caplog):
    one, zero = (read(text, multilabel=True).schema for text in (FROM_1, FROM_0))
    assert read("1 1:1\n", multilabel=True, schema=one).y.tolist() == [[1, 0, 0]]
    assert read("1 1:1\n", multilabel=True, schema=zero).y.tolist() == [[0, 1, 0]]
    assert read("2,4 1:1\n", multilabel=True, schema=one).y.tolist() == [[0, 1, 0]]
    assert "ignoring labels beyond 3" in caplog.text
    with pytest.raises(ValueError, match=r"line 2 has label 0.*label_base"):
        read("1 1:1\n0 1:1\n", multilabel=True, schema=one)


def test_a_saved_ranker_keeps_its_count_of_labels(read, tmp_path):
    mcopt.save(mcopt.LabelRanker().fit(*read(FROM_1, multilabel=True)), tmp_path / "model")
    options = {"multilabel": True, "index_base": 1, "schema": mcopt.load(tmp_path / "model").schema}
    assert read("3 1:1\n", **options).y.tolist() == [[0, 0, 1]]
    assert read("0 1:1\n", **options).y.tolist() == [[1, 0, 0]]
    assert read("2 1:1\n", **options, label_base=1).y.tolist() == [[0, 1, 0]]
    with pytest.raises(ValueError, match="from 0 or from 1; give label_base"):
        read("2 1:1\n", **options)


def test_a_table_can_be_predicted_by_a_model_of_libsvm_data(read):
    schema = read("0 1:1 2:1\n").schema
    assert read("a,b,label\n3,4,0\n", schema=schema).X.tolist() == [[3, 4]]
    assert read("3,4\n", schema=schema).X.tolist() == [[3, 4]]


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_scikit_learns_files_are_read_back(read, monkeypatch, seed, zero_based):
    monkeypatch.setattr("mcopt.io.data.libsvm.BLOCK_BYTES", 300)
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 9)).round(6) * (rng.random((40, 9)) < 0.3)
    X[0] = 1
    y, file = rng.integers(-1, 12, 40), io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based, comment="a, b", query_id=np.arange(40))
    data = read(gzip.compress(file.getvalue()))
    assert sparse.issparse(data.X)
    assert (data.X.toarray().tolist(), data.y.tolist()) == (X.tolist(), y.tolist())
