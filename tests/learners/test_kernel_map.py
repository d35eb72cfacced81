import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from mcopt import AllVsAll, BinarySVM, KernelMap


@pytest.mark.parametrize(
    "kernel",
    [
        {"kernel": "rbf"},
        {"kernel": "rbf", "gamma": 0.01},
        {"kernel": "poly", "degree": 2, "coef0": 1.0, "gamma": "auto"},
        {"kernel": "linear"},
        {"kernel": laplacian_kernel},
    ],
)
def test_a_linear_svm_on_the_map_is_libsvms_kernel_svm(kernel, overlapping):
    X, y = overlapping[0], overlapping[1] % 2
    ours = make_pipeline(KernelMap(**kernel), BinarySVM(tol=1e-10)).fit(X[:100], y[:100])
    peer = SVC(tol=1e-8, **kernel).fit(X[:100], y[:100])
    assert np.allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-3)


def test_all_vs_all_on_the_map_is_libsvms(overlapping):
    X, y = overlapping
    ours = make_pipeline(KernelMap(), AllVsAll(tol=1e-10)).fit(X, y)
    peer = SVC(tol=1e-8, decision_function_shape="ovo").fit(X, y)
    assert np.allclose(
        ours[1].column_scores(ours[0].transform(X)), -peer.decision_function(X), atol=1e-3
    )


@pytest.mark.parametrize("prepare", [np.asarray, sparse.csr_matrix, lambda X: X + 1e7])
def test_inner_products_are_the_kernels(prepare, overlapping):
    X = overlapping[0]
    features = KernelMap(gamma=0.3).fit(prepare(X[:100])).transform(prepare(X))
    assert np.allclose(features @ features[:100].T, rbf_kernel(X, X[:100], gamma=0.3), atol=1e-7)


def test_only_the_rank_is_kept(overlapping):
    X = overlapping[0]
    assert KernelMap("poly", degree=2).fit_transform(X).shape == (150, 10)
    assert KernelMap().fit_transform(np.tile(X[:7], (3, 1))).shape == (21, 7)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"kernel": "sigmoid"}, "unknown kernel"),
        ({"kernel": lambda A, B: np.tanh(A @ B.T)}, "positive semidefinite"),
        ({"kernel": lambda A, B: -(A @ B.T)}, "positive semidefinite"),
        ({"kernel": "poly", "degree": 999, "gamma": 9}, "not finite"),
        ({"gamma": -1}, "gamma"),
    ],
)
def test_what_is_no_kernel_is_refused(options, reason, overlapping):
    with pytest.raises(ValueError, match=reason):
        KernelMap(**options).fit(overlapping[0])


def test_too_many_rows_are_refused_at_once():
    with pytest.raises(ValueError, match="GB"):
        KernelMap().fit(np.zeros((2_000_000, 1)))
