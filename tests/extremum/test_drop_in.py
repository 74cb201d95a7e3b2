"""Whatever JAX's namesakes take or do works here too."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from oracle import assert_same

import jax_segops as so

SEGMENT_FUNCTIONS = [
    so.segment_argmax,
    so.segment_argmin,
    so.segment_max,
    so.segment_min,
    so.segment_sum,
    so.segment_mean,
]

IDS = np.int32([0, 0, 2])


@pytest.mark.parametrize("function", SEGMENT_FUNCTIONS)
def test_the_positional_arguments_are_those_of_jax_ops(function):
    def positional(f):
        parameters = inspect.signature(f).parameters.values()
        return [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert positional(function) == positional(jax.ops.segment_max)
    arguments = jnp.array([1, 2, 3]), jnp.array([0, 0, 7]), 2
    for bucket_size in (None, 2):
        result = function(*arguments, False, False, bucket_size, "clip")
        assert_same(result, function(*arguments, mode="clip"))


@pytest.mark.parametrize("name", ["segment_max", "segment_min", "segment_sum"])
@pytest.mark.parametrize(
    ("data", "ids"),
    [
        (1.0, IDS),
        (np.float32(2), 1),
        (2.0, IDS[:, None]),
        (np.float32([3]), IDS),
        (np.float32([[3, 4]]), IDS),
        (np.float32([[3, 4]]), IDS[:0]),
    ],
)
def test_data_is_broadcast_over_the_ids(name, data, ids, implementation):
    def both_ways(f, **options):
        values, pull_back = jax.vjp(lambda x: f(x, ids, 3, **options), data)
        return values, pull_back(jnp.ones_like(values))

    ours = both_ways(getattr(so, name), implementation=implementation)
    assert_same(ours, both_ways(getattr(jax.ops, name)))


def test_indices_of_broadcast_data_count_the_ids(implementation):
    options = {"where": IDS < 2, "implementation": implementation}
    assert so.segment_argmax(1.0, IDS[::-1], 3, **options).tolist() == [1, 3, 0]
    assert (
        so.segment_argmin(jnp.ones((2, 1)), IDS, 3, axis=1, **options).tolist() == [[0, 3, 3]] * 2
    )


@pytest.mark.parametrize(
    ("axis", "shape"), [(1, (2, 9)), (-3, (1, 9)), (0, (2, 9)), (2, (2, 1, 3))]
)
def test_ids_and_masks_of_a_lower_rank_get_axes_at_the_end(axis, shape, implementation):
    rng = np.random.default_rng(0)
    data, ids = rng.random((2, 9, 3, 2), np.float32), rng.integers(0, 3, shape, np.int32)
    where, full = rng.random(shape) < 0.8, shape + (1,) * (4 - len(shape))
    result = so.segment_argmax(data, ids, 3, axis=axis, where=where, implementation=implementation)
    expected = oracle.segment_arg(data, ids.reshape(full), 3, axis=axis, where=where.reshape(full))
    assert_same(result, expected)
