import inputs
import jax
import numpy as np
import oracle
import pytest
from batching import ONE_CALL, batched, count_kernel_calls, looped
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("in_axes", [(0, None), (2, None), (None, 0), (1, 0)], ids=str)
def test_nonzero(in_axes, implementation):
    args = (
        RNG.random(batched((5, 9), in_axes[0])) < 0.3,
        inputs.ids(RNG, batched((), in_axes[1]), 9),
    )

    def ours(a, fill):
        return so.nonzero(
            a, size=15, fill_value=fill, return_count=True, implementation=implementation
        )

    expected = looped(lambda a, fill: oracle.nonzero(a, 15, fill), args, in_axes)
    assert_same(jax.vmap(ours, in_axes)(*args), expected)
    assert count_kernel_calls(jax.vmap(ours, in_axes), *args) in ONE_CALL[implementation]


def test_nested_nonzero_with_a_fill_per_outer_entry(implementation):
    a, fills = RNG.random((3, 20)) < 0.3, np.int32([-1, -2])

    def ours(x, fill):
        return so.flatnonzero(x, size=9, fill_value=fill, implementation=implementation)

    result = jax.vmap(jax.vmap(ours, (0, None)), (None, 0))(a, fills)
    assert_same(result, np.array([[oracle.nonzero(x, 9, f)[0][0] for x in a] for f in fills]))
