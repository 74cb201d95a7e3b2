import functools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from batching import looped
from meshes import BOTH, put

import jax_segops as so


def exact_variances(rows, ids, count, ddof=0, empty=0, **options):
    sums, counts = oracle.segment_sum(rows, ids, count, **options)
    deviations = np.float64(rows) - (sums / counts.clip(1))[ids.clip(0, count - 1)]
    squares, _ = oracle.segment_sum(deviations**2, ids, count, **options)
    return np.where(counts > ddof, squares / (counts - ddof).clip(1), empty)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16, np.int8, np.bool_])
@pytest.mark.parametrize("features", [(), (3,), (2, 20)], ids=str)
@pytest.mark.parametrize("by", ["ids", "take", "offsets"])
@pytest.mark.sampled
def test_results(by, features, dtype, implementation, x64):
    rng = np.random.default_rng(0)
    data = (100 * (dtype != np.bool_) + rng.integers(0, 9, (40, *features))).astype(dtype)
    grouping = {"offsets": inputs.offsets(rng, 40, 12)} if by == "offsets" else {}
    grouping = grouping or {"segment_ids": inputs.ids(rng, 40, 12)}
    grouping |= {"take": inputs.ids(rng, 40, 40)} if by == "take" else {}
    where = rng.random(data.shape) < 0.9
    options = {"num_segments": 12, "ddof": 1, "where": where, "implementation": implementation}
    exact = exact_variances(*oracle.rows_and_ids(data, 0, **grouping), 12, 1, 49, where=where)
    for function, fill, expected in [(so.segment_var, 49, exact), (so.segment_std, 7, exact**0.5)]:
        result = function(data, fill_value=fill, **grouping, **options)
        assert result.dtype == jnp.var(data).dtype
        np.testing.assert_allclose(np.float64(result), expected, 4 * float(jnp.finfo(result).eps))


def test_a_large_mean_costs_no_accuracy(implementation):
    data = np.float32(1000 + 0.001 * np.random.default_rng(0).standard_normal(100_000))
    variance = so.segment_var(data, np.zeros(len(data), int), 1, implementation=implementation)
    np.testing.assert_allclose(variance, np.float64(data).var(), rtol=2e-3)


def test_a_large_mean_costs_the_derivatives_no_more_than_without_take(implementation):
    rng = np.random.default_rng(0)
    data = np.float32(1e4 + 0.01 * rng.standard_normal(50))
    take, ids = rng.integers(0, 50, 2000), rng.integers(0, 100, 2000)
    deviation = functools.partial(so.segment_std, segment_ids=ids, implementation=implementation)
    for derive in (jax.jacrev, jax.jacfwd):
        expected = derive(lambda x: deviation(x[take]))(data)
        np.testing.assert_allclose(
            derive(lambda x: deviation(x, take=take))(data), expected, atol=1e-5
        )


@pytest.mark.parametrize("has_take", [False, True])
def test_equal_values_have_no_deviation_and_no_gradient(has_take, implementation):
    ids = np.zeros(3000, np.int32)
    options = {"take": ids if has_take else None, "implementation": implementation}
    deviation = functools.partial(so.segment_std, segment_ids=ids, num_segments=2, **options)
    result, pull_back = jax.vjp(deviation, np.full(3000, 0.1, np.float32))
    assert result.tolist() == [0, 0]
    assert not pull_back(jnp.ones(2))[0].any()


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize("has_take", [False, True])
def test_derivatives_are_those_of_jax_numpy_beside_padding(name, has_take, implementation):
    data, take = np.float32([1, 4, 2, np.nan]), np.int32([0, 1, 1, 3] if has_take else range(4))
    options = {"take": take if has_take else None, "implementation": implementation}

    def ours(x):
        return getattr(so, f"segment_{name}")(x, np.int32([0, 0, 0, 5]), 1, **options)[0]

    def dense(x):
        return getattr(jnp, name)(x[take[:3]])

    for derive in (jax.grad, jax.jacfwd, jax.hessian, lambda f: jax.jacrev(jax.grad(f))):
        np.testing.assert_allclose(derive(ours)(data), derive(dense)(data), atol=1e-6)
    with jax.debug_nans(True):
        assert np.isfinite(jax.grad(ours)(data)).all()


def test_vmap(implementation):
    rng = np.random.default_rng(0)
    args = rng.standard_normal((9, 3, 2), np.float32), inputs.ids(rng, (3, 30), 4)

    def variance(x, ids):
        return so.segment_var(x, ids, 4, take=np.arange(30) % 9, implementation=implementation)

    np.testing.assert_allclose(
        jax.vmap(variance, (1, 0))(*args), looped(variance, args, (1, 0)), 1e-5
    )


def test_sharded_edges(mesh, implementation):
    rng = np.random.default_rng(0)
    nodes, edges = rng.standard_normal((9, 2), np.float32), rng.integers(0, 4, (2, 64), np.int32)

    @jax.jit
    @jax.value_and_grad
    def step(x, senders, receivers):
        return so.segment_std(x, receivers, 4, take=senders, implementation=implementation).sum()

    sharded = step(put(mesh, nodes), *(put(mesh, x, BOTH) for x in edges))
    with jax.set_mesh(None):
        jax.tree.map(
            functools.partial(np.testing.assert_allclose, atol=1e-5), sharded, step(nodes, *edges)
        )


def test_errors():
    with pytest.raises(TypeError, match="data must be real numbers"):
        so.segment_var(np.complex64([1]), np.int32([0]))
    with pytest.raises(TypeError, match="ddof must be an integer"):
        so.segment_std(np.float32([1]), np.int32([0]), ddof=0.5)
