"""The symmetric product that compiled loops take from BLAS."""

import numpy as np
import pytest

from mcopt.compiled.blas import add_gram


@pytest.mark.parametrize("factor", [1.0, -1.0])
@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (40, 5)])
def test_a_gram_matrix_is_added_to_the_lower_triangle_alone(shape, factor):
    Z = np.random.default_rng(0).integers(-9, 10, shape).astype(float)
    gram = np.ones((shape[1], shape[1]))
    add_gram(Z, factor, gram)
    assert np.array_equal(gram, 1 + factor * np.tril(Z.T @ Z))
