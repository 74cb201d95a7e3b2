import inputs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from meshes import put
from oracle import assert_same

import jax_segops as so

A = np.arange(1, 25, dtype=np.float32).reshape(4, 3, 2)


@pytest.mark.parametrize("options", [{}, {"size": 1}, {"size": 2, "fill_value": -1}], ids=str)
@pytest.mark.parametrize(
    ("condition", "axis"),
    [([1, 0, 1, 1], 0), ([0, 2], 0), ([0, 1, 0, 0, 0], 1), ([True, False], -1), ([0, 0.5], None)],
)
def test_same_as_jax_numpy(condition, axis, options, implementation):
    condition = jnp.array(condition)
    result = so.compress(condition, A, axis, implementation=implementation, **options)
    assert_same(result, jnp.compress(condition, A, axis, **options))


@pytest.mark.parametrize("dtype", [bool, np.uint8, jnp.bfloat16, np.complex64])
def test_dtypes(dtype):
    condition, a = np.array([0, 1, 1]), A[0, :, 0].astype(dtype)
    assert_same(so.compress(condition, a, size=3), jnp.compress(condition, a, size=3))


@pytest.mark.parametrize("fill", [[7, 8], [[[7, 8]]]])
def test_a_fill_per_column_and_a_scalar(fill):
    condition, options = np.array([0, 1]), {"size": 2, "fill_value": np.array(fill)}
    assert_same(so.compress(condition, A, 1, **options), jnp.compress(condition, A, 1, **options))
    assert so.compress(condition[1:], 5).tolist() == [5]


def test_the_count_covers_the_axis_alone_and_size_may_exceed_it(implementation):
    def keep(size):
        arrays, options = (jnp.ones(5), jnp.arange(3)), {"implementation": implementation}
        kept, count = so.compress(*arrays, size=size, fill_value=9, return_count=True, **options)
        return kept.tolist(), count

    assert [keep(size) for size in (0, 2, 4)] == [([], 3), ([0, 1], 3), ([0, 1, 2, 9], 3)]


@pytest.mark.parametrize("shape", [(0, 2), (3, 0)])
def test_nothing_to_keep(shape, implementation):
    options = {"size": 2, "fill_value": 7, "implementation": implementation}
    result = so.compress(np.ones(shape[0]), np.ones(shape, np.int32), 0, **options)
    assert_same(result, np.full((2, shape[1]), 7, np.int32))


def test_derivatives(implementation, x64):
    def keep(a, fill):
        options = {"size": 3, "fill_value": fill, "implementation": implementation}
        return so.compress(np.array([0, 1, 0, 1]), a, 0, **options) ** 2

    check_grads(jax.jit(keep), (A.astype(np.float64), 1.5), order=2)


def test_a_traced_array_needs_no_size():
    gradient = jax.grad(lambda a: so.compress(np.array([0, 1]), a).sum())(jnp.array([np.nan, 2, 3]))
    assert gradient.tolist() == [0, 1, 0]


def test_vmap(implementation):
    conditions = inputs.values(np.random.default_rng(0), (4, 3), bool)

    def mapped(compress, **options):
        return jax.vmap(lambda c, a, x: compress(c, a, 0, size=2, fill_value=x, **options))(
            conditions, A, A[:, 0, 0]
        )

    assert_same(mapped(so.compress, implementation=implementation), mapped(jnp.compress))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"condition": A}, ValueError, r"condition must be 1-D, got shape \(4, 3, 2\).* jax.vmap"),
        ({"condition": [1]}, TypeError, "condition must be an array .* got list"),
        ({"condition": np.ones(5), "size": None}, ValueError, "condition must be false past"),
        ({"axis": 3}, ValueError, r"axis must be from -3 to 2 for a of shape"),
        ({"size": -1}, ValueError, "size must not be negative"),
        ({"fill_value": np.ones(5)}, ValueError, r"fill_value must broadcast to .* \(3, 2\)"),
        ({"fill_value": 1j}, TypeError, "fill_value must suit"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        so.compress(**{"condition": np.ones(4), "a": A, "axis": 0, "size": 2} | arguments)


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_prng_keys(axis, implementation):
    keys, keep = jax.random.split(jax.random.key(0, impl="rbg"), (3, 3)), np.array([0, 1, 0])
    one = keys[0, 1] if axis is None else keys[1] if axis == 0 else keys[:, 1]
    options = {"size": 2, "implementation": implementation}
    kept = jax.jit(lambda keys: so.compress(keep, keys, axis, **options))(keys)
    assert (kept.dtype, (jnp.moveaxis(kept, axis or 0, 0)[0] == one).all()) == (keys.dtype, True)
    kept, count = so.compress(keep, keys, axis, fill_value=one, return_count=True, **options)
    assert (count, (kept == jnp.stack([one, one], axis or 0)).all()) == (1, True)


@pytest.mark.parametrize("tree", [(np.ones(2), np.ones(2)), {"x": np.ones(2)}])
def test_a_tree_is_sent_to_tree_map(tree):
    with pytest.raises(TypeError, match=r"a must be an array.*jax\.tree\.map"):
        so.compress(np.ones(2), tree)


def test_sharded_prng_keys(mesh):
    keys = jax.random.split(jax.random.key(0), (2, 4))
    kept = so.compress(np.arange(8) > 5, put(mesh, keys, None, "x"), size=2)
    assert jax.random.key_data(kept).tolist() == jax.random.key_data(keys)[1, 2:].tolist()


@pytest.mark.parametrize("fill", [lambda: None, lambda: jax.random.key(0, impl="rbg")])
def test_a_bad_fill_value_for_keys(fill):
    with pytest.raises((TypeError, ValueError), match="fill_value must"):
        so.compress(np.ones(2), jax.random.split(jax.random.key(0)), fill_value=fill())
