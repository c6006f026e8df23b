import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from graphbert_cli.context.spreader import Spreader


@given(st.integers(1, 50), st.integers(1, 40), st.sampled_from([0, 0.05, 0.5]), st.integers(0, 999))
def test_products_equal_those_of_dense_matrices(nodes, columns, density, seed):
    matrix = sparse.random_array((nodes, nodes), density=density, format="csr", rng=seed)
    values = np.random.default_rng(seed).normal(size=(columns, nodes)).T
    product = Spreader(matrix, threads=2) @ values
    assert product == pytest.approx(matrix.toarray() @ values, abs=1e-5)
