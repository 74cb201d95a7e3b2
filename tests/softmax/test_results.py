import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from graphs import assert_equal

import jax_segops as so

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, jnp.bfloat16])
@pytest.mark.parametrize(
    ("shape", "axis", "beside"),
    [((50,), 0, (50,)), ((50, 4), 0, (50,)), ((3, 50, 2), 1, (3, 50, 2))],
)
def test_shares(shape, axis, beside, dtype, implementation, x64):
    rng = np.random.default_rng(0)
    data = (1000 + 4 * rng.standard_normal(shape)).astype(dtype)
    ids, options = inputs.ids(rng, beside, 6), {"axis": axis, "where": rng.random(beside) < 0.9}
    shares = so.segment_softmax(data, ids, 6, implementation=implementation, **options)
    assert shares.dtype == dtype
    expected, epsilon = oracle.segment_softmax(data, ids, 6, **options), float(jnp.finfo(dtype).eps)
    np.testing.assert_allclose(np.float64(shares), expected, atol=2 * epsilon)


def test_special_values_stay_in_their_segments(implementation):
    data = np.float32([-INF, -INF, NAN, 1, INF, 1, -INF, 3e38, 3e38, -3e38, NAN, INF])
    lengths = np.int32([2, 2, 2, 4])

    def softmax(x):
        return so.segment_softmax(x, lengths=lengths, implementation=implementation)

    shares, pull_back = jax.vjp(softmax, data)
    assert_equal(shares, np.float32([0, 0, NAN, NAN, NAN, NAN, 0, 0.5, 0.5, 0, 0, 0]))
    cotangent = np.float32([NAN, 1, 1, 1, 1, 1, INF, 4, 0, 1, NAN, 1])
    expected = np.float32([0, 0, NAN, NAN, NAN, NAN, 0, 1, -1, 0, 0, 0])
    assert_equal(pull_back(cotangent)[0], expected)
    assert_equal(jax.jvp(softmax, (data,), (cotangent,))[1], expected)


@pytest.mark.parametrize("padding", [0, NAN, INF, -INF])
def test_derivatives_are_those_of_a_dense_softmax_beside_padding(padding, implementation):
    def ours(x):
        return so.segment_softmax(x, np.int32([0, 0, 3]), 3, implementation=implementation)

    def dense(x):
        return jnp.pad(jax.nn.softmax(x[:2]), (0, 1))

    logits = np.float32([1, 2, padding])
    for derive in (jax.jacfwd, jax.jacrev, jax.hessian, lambda f: jax.jacrev(jax.jacrev(f))):
        np.testing.assert_allclose(
            derive(ours)(logits), derive(dense)(logits), atol=1e-6, equal_nan=False
        )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32])
def test_integers_become_floats_and_keep_their_differences(dtype, implementation):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    data, ids = np.array([high, high - 1, low, 5], dtype), np.int32([0, 0, 0, 9])
    shares = so.segment_softmax(data, ids, 1, implementation=implementation)
    assert shares.dtype == np.float32
    np.testing.assert_allclose(shares, [*jax.nn.softmax(jnp.float32([1, 0])), 0, 0], rtol=1e-6)
