import itertools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from batching import ONE_CALL, batched, count_kernel_calls, looped
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)

SUBSETS = [axes for axes in itertools.product([None, 0], repeat=3) if any(a == 0 for a in axes)]


@pytest.mark.parametrize(
    "in_axes", [*SUBSETS, (1, None, None), (2, None, None), (2, 1, 1)], ids=str
)
def test_segments(in_axes, implementation):
    args = (
        inputs.values(RNG, batched((40, 8), in_axes[0]), np.float32),
        inputs.ids(RNG, batched((40,), in_axes[1]), 5),
        RNG.random(batched((40,), in_axes[2])) < 0.8,
    )

    def ours(x, ids, where):
        return so.segment_max(
            x, ids, 5, where=where, return_index=True, implementation=implementation
        )

    expected = looped(lambda x, i, w: oracle.segment_extreme(x, i, 5, where=w), args, in_axes)
    assert_same(jax.vmap(ours, in_axes)(*args), expected)
    assert count_kernel_calls(jax.vmap(ours, in_axes), *args) in ONE_CALL[implementation]


@pytest.mark.parametrize("in_axes", SUBSETS, ids=str)
def test_many_short_columns(in_axes):
    """The CPU kernels join such entries, where the operands allow it."""
    args = (
        inputs.values(RNG, batched((100,), in_axes[0], 30), np.float32),
        inputs.ids(RNG, batched((100,), in_axes[1], 30), 10),
        RNG.random(batched((100,), in_axes[2], 30)) < 0.8,
    )

    def ours(x, ids, where):
        return so.segment_max(x, ids, 10, where=where, return_index=True, implementation="native")

    expected = looped(lambda x, i, w: oracle.segment_extreme(x, i, 10, where=w), args, in_axes)
    assert_same(jax.vmap(ours, in_axes)(*args), expected)


def test_nested_over_different_arguments(implementation):
    data, ids = inputs.values(RNG, (2, 4, 60), np.int32), inputs.ids(RNG, (3, 60), 6)

    def ours(x, i):
        return so.segment_argmin(x, i, 6, implementation=implementation)

    nested = jax.vmap(jax.vmap(jax.vmap(ours, (0, None)), (None, 0)), (0, None))
    expected = [[oracle.segment_arg(x, i, 6, smallest=True, axis=1) for i in ids] for x in data]
    assert_same(nested(data, ids), np.array(expected))


@pytest.mark.parametrize("in_axes", [(0, None), (None, 0)])
def test_an_unbatched_operand_is_not_copied(in_axes):
    args = [jnp.zeros(batched((10_000,), axis, 64), np.int32) for axis in in_axes]
    argmax = jax.vmap(lambda x, i: so.segment_argmax(x, i, 4, implementation="native"), in_axes)
    memory = jax.jit(argmax).lower(*args).compile().memory_analysis()
    assert memory.temp_size_in_bytes < args[0].nbytes // 8 + args[1].nbytes // 8


def test_unbatched_ids_per_element_are_not_copied():
    data, ids = jnp.zeros((1000, 64, 16), np.int8), jnp.zeros((1000, 16), np.int32)
    argmax = jax.vmap(lambda x, i: so.segment_argmax(x, i, 4, implementation="native"), (1, None))
    memory = jax.jit(argmax).lower(data, ids).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 1.2 * data.nbytes  # The data is transposed.
