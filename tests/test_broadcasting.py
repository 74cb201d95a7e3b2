"""Data is repeated to fit the other arrays, in every function that takes segments."""

import functools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_segops as so

FUNCTIONS = {
    name: getattr(so, name)
    for name in so.__all__
    if name.startswith("segment_") and "dot" not in name
} | {"segment_top_k": functools.partial(so.segment_top_k, k=2)}


def assert_acts_as_its_copies(function, data, shape):
    @functools.partial(jax.jit, static_argnums=0)
    def both_ways(f, data):
        results = jax.tree.leaves(f(data))
        if not jnp.issubdtype(results[0].dtype, jnp.floating):
            return results
        return results, jax.grad(lambda x: jnp.tanh(jax.tree.leaves(f(x))[0]).sum())(data)

    jax.tree.map(
        functools.partial(np.testing.assert_allclose, atol=1e-5, strict=True),
        both_ways(function, data),
        both_ways(lambda x: function(jnp.broadcast_to(x, shape)), data),
    )


@pytest.mark.always
def test_a_scalar_counts_along_the_axis_that_is_named():
    ids = np.int32([[0, 0, 1], [1, 1, 1]])
    assert so.segment_sum(1, ids, 2, axis=-1).tolist() == [[2, 1], [0, 3]]
    assert so.segment_sum(1, ids, 2, axis=-2).tolist() == [[1, 1, 0], [1, 1, 2]]
    assert so.segment_sum(1, ids, 2).tolist() == jax.ops.segment_sum(1, ids, 2).tolist() == [2, 4]
    with pytest.raises(ValueError, match=r"from -2 to 1 for segment_ids of shape \(2, 3\)"):
        so.segment_sum(1, ids, 2, axis=2)


@pytest.mark.parametrize("axis", [1, -2])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_scalar_acts_as_an_array_of_the_ids_shape(name, axis, implementation):
    rng = np.random.default_rng(0)
    ids, where = inputs.ids(rng, (4, 9), 3), rng.random((4, 9)) < 0.8
    options = {"axis": axis, "where": where, "implementation": implementation}
    function = functools.partial(FUNCTIONS[name], segment_ids=ids, num_segments=3, **options)
    assert_acts_as_its_copies(function, np.float32(0.5), ids.shape)


@pytest.mark.always
def test_a_histogram_for_each_feature(implementation):
    gradients, bins = np.float32([[[1, 2]], [[10, 20]]]), np.int32([[0, 1], [0, 0]])
    sums = so.segment_sum(gradients, bins, 2, implementation=implementation)
    assert sums.tolist() == [[[11, 22], [10, 20]], [[0, 0], [1, 2]]]


@pytest.mark.parametrize("wide", ["segment_ids", "where", "lengths"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_unit_axis_after_the_rows_is_repeated(name, wide, implementation):
    rng = np.random.default_rng(0)
    arrays = {
        "segment_ids": {"segment_ids": inputs.ids(rng, (20, 4), 3)},
        "where": {"segment_ids": inputs.ids(rng, 20, 3), "where": rng.random((20, 4)) < 0.8},
        "lengths": {"lengths": rng.integers(0, 8, (3, 4), np.int32)},
    }[wide]
    options = {"num_segments": 3, "implementation": implementation}
    function = functools.partial(FUNCTIONS[name], **arrays, **options)
    assert_acts_as_its_copies(function, rng.random((20, 1, 2), np.float32), (20, 4, 2))


def test_dot_products_repeat_a_unit_axis_too(implementation):
    rng = np.random.default_rng(0)
    queries, ids = rng.random((3, 1, 2), np.float32), inputs.ids(rng, (20, 4), 3)
    dot = functools.partial(so.segment_dot, queries, segment_ids=ids, implementation=implementation)
    assert_acts_as_its_copies(dot, rng.random((20, 1, 2), np.float32), (20, 4, 2))


@pytest.mark.parametrize("wide", ["segment_ids", "where", "lengths"])
def test_a_weighted_maximum_of_data_that_is_too_large_to_repeat(wide, implementation):
    rng = np.random.default_rng(0)
    arrays = {
        "segment_ids": {"segment_ids": inputs.ids(rng, (300, 20), 3)},
        "where": {"segment_ids": inputs.ids(rng, 300, 3), "where": rng.random((300, 20)) < 0.8},
        "lengths": {"lengths": rng.integers(0, 120, (3, 20), np.int32)},
    }[wide] | {"weights": rng.random((300, 20), np.float32)}
    options = {"num_segments": 3, "return_index": True, "implementation": implementation}
    function = functools.partial(so.segment_max, **arrays, **options)
    assert_acts_as_its_copies(function, rng.random((300, 1, 24), np.float32) / 9, (300, 20, 24))
