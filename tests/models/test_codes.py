import itertools
import math

import numpy as np
import pytest

from mcopt import codes


def signs(*rows):
    return np.array([["-0+".index(mark) - 1 for mark in row] for row in rows])


LECTURE = signs("-----", "--++-", "-+-++", "-++-+", "+--++", "+-+--", "++---", "+++++")


@pytest.mark.parametrize("name", codes.CODES)
@pytest.mark.parametrize("K", [2, 3, 4, 5, 6, 7, 11])
def test_named_codes_have_distinct_rows_and_two_sided_columns(name, K):
    for seed in range(3):
        code = codes.make_code(name, K, seed)
        assert len({tuple(row) for row in code}) == K
        assert (code.max(axis=0) == 1).all()
        assert (code.min(axis=0) == -1).all()
        assert not codes.repeated_columns(code) or (name, K) == ("one_vs_all", 2)


@pytest.mark.parametrize("K", [3, 5, 8])
def test_sizes_and_distances_are_the_published_ones(K):
    pairs = K * (K - 1) // 2
    expected = {
        "one_vs_all": (K, 2),
        "complete": (2 ** (K - 1) - 1, 2 ** (K - 2)),
        "all_pairs": (pairs, (pairs + 1) / 2),
        "minimal": (math.ceil(math.log2(K)), 1),
        "ordinal": (K - 1, 1),
    }
    for name, (columns, rho) in expected.items():
        report = codes.describe(codes.make_code(name, K))
        assert (report.columns, report.min_distance) == (columns, rho)


def test_drawn_codes_are_seeded_and_better_than_one_draw():
    dense, sparse = codes.dense(26, seed=1), codes.sparse(26, seed=1)
    assert (dense.shape, sparse.shape) == ((26, 48), (26, 71))
    assert 0.45 < (sparse == 0).mean() < 0.55
    assert np.array_equal(dense, codes.dense(26, seed=1))
    assert not np.array_equal(dense, codes.dense(26, seed=2))
    draws = np.random.default_rng(0).choice([-1, 1], (100, 26, 48))
    assert codes.min_distance(dense) > np.quantile([codes.min_distance(c) for c in draws], 0.9)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (signs("+-", "-+"), "2 rows, but there are 3"),
        (signs("++", "-+", "0+"), "column 1 .* both signs"),
        (signs("+-", "+-", "-+"), "rows 0 and 1 .* identical"),
        (signs("+-", "00", "-+"), "row 1 .* all zeros"),
        (np.eye(3), "2 \\* code - 1"),
        (2 * signs("+-", "++", "-+"), "-1, 0 or \\+1"),
        ([1, -1, 1], "matrix"),
        ("hadamard", "unknown code"),
    ],
)
def test_an_invalid_code_is_refused_with_the_reason(code, reason):
    with pytest.raises(ValueError, match=reason):
        codes.make_code(code, 3)


def test_a_huge_complete_code_is_refused():
    with pytest.raises(ValueError, match="too many"):
        codes.complete(26)


def test_equal_and_opposite_columns_are_reported():
    assert codes.repeated_columns(signs("+-+0+", "-+-+0", "0+0--", "+++++")) == [(0, 2)]
    assert codes.repeated_columns(signs("+-+", "-+-", "0+0")[:2]) == [(0, 1, 2)]


def test_the_lectures_code_guarantees_no_correction():
    assert codes.distances(LECTURE, signs("++-+-")[0], "hamming").argmin() == 6
    assert (codes.min_distance(LECTURE), codes.correctable_errors(LECTURE)) == (2, 0)


@pytest.mark.parametrize(
    "code",
    [codes.complete(4), codes.all_pairs(4), codes.sparse(3), np.tile(codes.sparse(3), 2), LECTURE],
)
def test_correctable_errors_agree_with_enumeration(code):
    answers = np.array(list(itertools.product([-1, 1], repeat=code.shape[1])))
    distances = codes.distances(code, answers, "hamming")
    fatal = []
    for true, row in enumerate(code):
        lost = np.delete(distances, true, axis=1).min(axis=1) <= distances[:, true]
        fatal.append((answers[lost] * row < 0).sum(axis=1).min())
    assert codes.correctable_errors(code) == max(min(fatal) - 1, 0)


def test_allweins_figure_2():
    code, scores = signs("-0--+--", "+-0+++-", "+0---++", "--+0--+"), [0.5, -7, -1, -2, -10, -12, 9]
    assert codes.distances(code, scores, "hamming").tolist() == [3.5, 4.5, 1.5, 2.5]
    assert codes.distances(code, scores, "exponential") == pytest.approx(
        [30133, 192893, 162757, 5.4], rel=1e-5, abs=0.05
    )


def test_the_decoder_matters():
    code, scores = signs("+++++++", "----+++", "--++--+", "-+-+-+-"), [[-9, 1, 1, 1, 2, 2, 2]]
    assert codes.distances(code, scores, "hamming").tolist() == [[1, 3, 3, 3]]
    assert codes.distances(code, scores, "hinge").tolist() == [[10, 6, 8, 8]]


def squared(z):
    return (1 - z) ** 2


def test_distances_follow_their_definitions():
    code, scores = codes.sparse(6), np.random.default_rng(0).normal(size=(4000, 39))
    z = code * scores[:, None, :]
    hinge = np.maximum(1 - z, 0)
    assert np.allclose(codes.distances(code, scores, "logistic"), np.log1p(np.exp(-z)).sum(axis=2))
    assert np.allclose(codes.distances(code, scores, squared), squared(z).sum(axis=2))
    assert np.allclose(codes.distances(code, scores, "loss_weighted"), hinge.mean(2, where=z != 0))


@pytest.mark.parametrize("decoding", ["euclid", np.sum, lambda code, scores: scores])
def test_a_bad_decoding_is_refused(decoding):
    with pytest.raises(ValueError, match="decoding"):
        codes.distances(LECTURE, np.ones((2, 5)), decoding)


@pytest.mark.parametrize("decoding", [*codes.DECODINGS, squared])
@pytest.mark.parametrize("name", ["one_vs_all", "all_pairs", "sparse", "minimal"])
def test_every_wrong_row_has_a_bound_of_at_least_one(name, decoding):
    rng, code = np.random.default_rng(0), codes.make_code(name, 3)
    scores = code[0] + rng.normal(size=(400, code.shape[1]))
    distances = codes.distances(code, scores, decoding)
    wrong = scores[distances[:, 1:].min(axis=1) <= distances[:, 0]]
    assert min(codes.error_bound(code, row, [0], decoding) for row in wrong) >= 1


def test_the_bound_is_the_theorems_and_needs_its_condition():
    code, labels = codes.complete(4), np.arange(4)
    eps = 0.25  # the hinge loss of each score
    assert codes.error_bound(code, 0.75 * code, labels, "hinge") == pytest.approx(7 * eps / 4)
    assert codes.error_bound(code, code, labels, lambda z: np.exp(-(z**2))) == math.inf
