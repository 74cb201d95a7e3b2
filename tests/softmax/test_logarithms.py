import functools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from graphs import assert_equal

import jax_segops as so

INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16, np.int32])
@pytest.mark.parametrize(("shape", "axis"), [((50,), 0), ((3, 50, 2), 1)])
def test_results(shape, axis, dtype, implementation, x64):
    rng = np.random.default_rng(0)
    data, ids = (100 + 4 * rng.standard_normal(shape)).astype(dtype), inputs.ids(rng, 50, 6)
    options = {"axis": axis, "where": rng.random(shape) < 0.9}
    with np.errstate(divide="ignore"):
        totals = np.log(oracle.segment_sum(np.exp(np.float64(data)), ids, 7, **options)[0])
        logs = np.log(oracle.segment_softmax(data, ids, 7, **options))
    for function, expected in [(so.segment_logsumexp, totals), (so.segment_log_softmax, logs)]:
        result = function(data, ids, 7, implementation=implementation, **options)
        assert result.dtype == jnp.mean(data).dtype
        epsilon = float(jnp.finfo(result).eps)
        np.testing.assert_allclose(np.float64(result), expected, 4 * epsilon, 4 * epsilon)


def test_special_values_stay_in_their_segments(implementation):
    data = np.float32([-INF, -INF, NAN, 1, INF, 1, 0, -120, -INF, NAN])
    options = {"lengths": np.int32([2, 2, 2, 0, 3]), "implementation": implementation}
    totals, pull_back = jax.vjp(functools.partial(so.segment_logsumexp, **options), data)
    assert_equal(totals, np.float32([-INF, NAN, INF, -INF, 0]))
    assert_equal(pull_back(jnp.ones(5))[0], np.float32([0, 0, NAN, NAN, NAN, NAN, 1, 0, 0, 0]))

    logs, pull_back = jax.vjp(functools.partial(so.segment_log_softmax, **options), data)
    assert_equal(logs, np.float32([-INF, -INF, NAN, NAN, NAN, NAN, 0, -120, -INF, -INF]))
    cotangent = np.float32([NAN, 1, 1, 1, 1, 1, 0, 1, 0, NAN])
    assert_equal(pull_back(cotangent)[0], np.float32([0, 0, NAN, NAN, NAN, NAN, -1, 1, 0, 0]))


@pytest.mark.parametrize("name", ["logsumexp", "log_softmax"])
def test_derivatives_are_those_of_jax_nn_beside_padding(name, implementation):
    def ours(x):
        function = getattr(so, f"segment_{name}")
        return function(x, np.int32([0, 0, 3]), 2, implementation=implementation)[0]

    def dense(x):
        return getattr(jax.nn, name)(x[:2]).ravel()[0]

    logits = np.float32([1, 2, NAN])
    for derive in (jax.grad, jax.jacfwd, jax.hessian):
        np.testing.assert_allclose(derive(ours)(logits), derive(dense)(logits), atol=1e-6)
    with jax.debug_nans(True):
        assert np.isfinite(jax.grad(ours)(logits)).all()


def test_a_dtype_without_infinity_gets_its_lowest_value(implementation):
    data, ids = np.array([448, -448, 1], jnp.float8_e4m3fn), np.int32([0, 0, 5])
    options = {"num_segments": 2, "implementation": implementation}
    assert so.segment_logsumexp(data, ids, **options).tolist() == [448, -448]
    logs, pull_back = jax.vjp(lambda x: so.segment_log_softmax(x, ids, **options), data)
    assert logs.tolist() == [0, -448, -448]
    assert pull_back(jnp.ones_like(logs))[0].tolist() == [0, 0, 0]
