import pytest

from fuzz import memory_gradients


@pytest.mark.parametrize("seed", range(8))
def test_derivatives_of_kernels_that_reuse_memory(seed):
    assert memory_gradients.check(seed)
