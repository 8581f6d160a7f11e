import numpy as np
import pytest
from numpy.testing import assert_allclose

from altmin.core import blocks
from altmin.core.gaps import starts_of


def inverted(matrix, indexes, counts):
    sizes = np.array([len(index) for index in indexes])
    out = np.full((sizes**2).sum(), np.nan)
    return out, blocks.invert(matrix, np.concatenate(indexes), starts_of(sizes), counts, out)


@pytest.mark.parametrize("n_blocks", [4, 5, 8, 19])
@pytest.mark.parametrize("largest", [0, 1, 4, 13, 200, 201])
def test_blocks_of_mixed_orders_are_inverted_as_one_by_one(rng, n_blocks, largest):
    factor = rng.normal(size=(210, 300))
    matrix, counts = factor @ factor.T, rng.uniform(1, 5, n_blocks)
    sizes = [largest, 0, *rng.integers(largest + 1, size=n_blocks - 2)]
    indexes = [np.sort(rng.choice(210, size, replace=False)) for size in sizes]
    parts = [matrix[np.ix_(index, index)] for index in indexes]
    inverses, logdet = inverted(matrix, indexes, counts)
    assert_allclose(inverses, np.concatenate([np.linalg.inv(a).ravel() for a in parts]), atol=1e-14)
    assert_allclose(logdet, counts @ [np.linalg.slogdet(a)[1] for a in parts])


@pytest.mark.parametrize("n_blocks", [2, 9])
@pytest.mark.parametrize("last", [0.0, -1.0, np.nan])
def test_a_block_that_is_not_definite_is_refused(n_blocks, last):
    with pytest.raises(np.linalg.LinAlgError):
        inverted(np.diag([1, 1, last]), [np.arange(3)] * n_blocks, np.ones(n_blocks))
