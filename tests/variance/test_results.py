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


@pytest.mark.always
@pytest.mark.parametrize("by", ["ids", "take", "lengths"])
def test_a_large_mean_costs_no_accuracy(by, implementation):
    """Values lie a few steps between floats apart. In two columns, all but one are equal."""
    rng = np.random.default_rng(0)
    lengths = np.int32([2, 2, 3, 7, 100, 1000, 4096, 4097, 300_000])
    ids, starts = np.repeat(np.arange(9, dtype=np.int32), lengths), lengths.cumsum() - lengths
    steps = rng.integers(0, [2, 9, 10_000, 1, 1], (len(ids), 5))
    steps[starts], steps[starts + 1] = 0, [1, 1, 1, 1, 100_000]
    means = np.float32(rng.choice([-1, 1], (9, 5)) * 10 ** rng.uniform(-3, 12, (9, 5)))
    data = (means[ids].view(np.int32) + np.int32(steps)).view(np.float32)
    grouping = {"lengths": lengths} if by == "lengths" else {"segment_ids": ids}
    grouping |= {"take": np.arange(len(ids), dtype=np.int32)} if by == "take" else {}
    deviation = functools.partial(so.segment_std, implementation=implementation, **grouping)
    results, pull_back = jax.vjp(deviation, data)
    gradients = np.split(np.asarray(pull_back(jnp.ones_like(results))[0]), starts[1:])
    for x, result, gradient in zip(np.split(data, starts[1:]), results, gradients, strict=True):
        x = np.float64(x) - x[0]
        np.testing.assert_allclose(np.float64(result) ** 2, x.var(0), 1e-4)
        exact = (x - x.mean(0)) / (len(x) * x.std(0))
        assert (abs(gradient - exact) <= 1e-4 * abs(exact).max(0)).all()


def test_two_neighbouring_floats():
    ids = np.int32([0, 0])
    assert so.segment_var(np.float32([1e6, 1e6 + 0.0625]), ids).tolist() == [2**-10]
    gradient = jax.grad(lambda x: so.segment_std(x, ids)[0])(np.float32([1e7, 1e7 + 1]))
    assert gradient.tolist() == [-0.5, 0.5]


def test_squares_overflow_to_infinity(implementation):
    data, ids = np.float32([1e30, 1.0000001e30, 1e30, 1e30]), np.int32([0, 0, 1, 1])
    assert so.segment_var(data, ids, implementation=implementation).tolist() == [np.inf, 0]


@pytest.mark.parametrize(
    "dtype", [pytest.param(np.int32, marks=pytest.mark.always), np.uint32, np.int64, np.uint64]
)
@pytest.mark.parametrize("take", [None, np.int32([1, 0, 3, 2, 4, 5, 9])], ids=["rows", "take"])
def test_integers_that_no_float_holds(dtype, take, implementation, x64):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    data = np.array([high - 10, high, low + 1, low + 3, low, high, 7], dtype)
    ids = np.int32([0, 0, 1, 1, 2, 2, 3 if take is None else 0])
    result = so.segment_std(data, ids, 3, take=take, implementation=implementation)
    np.testing.assert_allclose(result, [5, 1, (high - low) / 2], 1e-6)


@pytest.mark.parametrize(
    "function", [so.segment_var, pytest.param(so.segment_std, marks=pytest.mark.always)]
)
@pytest.mark.parametrize("take", [None, np.arange(6, dtype=np.int32)], ids=["rows", "take"])
def test_a_segment_that_is_too_short_has_no_gradient(function, take, implementation):
    def total(x):
        lengths = np.int32([1, 2, 3])
        return function(x, lengths=lengths, ddof=2, take=take, implementation=implementation).sum()

    data = np.float32([np.inf, np.nan, 1, 0, 2, 4])
    gradient, curvature = jax.grad(total)(data), jax.jacrev(jax.grad(total))(data)
    assert np.sign(gradient).tolist() == [0, 0, 0, -1, 0, 1]
    assert not curvature[:3].any()
    assert not curvature[:, :3].any()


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
        options = {"take": senders, "ddof": 1, "implementation": implementation}
        return so.segment_std(x, receivers, 4, **options).sum()

    sharded = step(put(mesh, nodes), *(put(mesh, x, BOTH) for x in edges))
    with jax.set_mesh(None):
        jax.tree.map(
            functools.partial(np.testing.assert_allclose, atol=1e-5), sharded, step(nodes, *edges)
        )


def test_sharded_integers(mesh, implementation):
    nodes, senders = np.int32([1700000000, 1700000010]), np.arange(64, dtype=np.int32) % 2
    deviation = functools.partial(so.segment_std, num_segments=2, implementation=implementation)
    senders, receivers = (
        put(mesh, senders, BOTH),
        put(mesh, np.arange(64, dtype=np.int32) // 32, BOTH),
    )
    assert deviation(put(mesh, nodes), receivers, take=senders).tolist() == [5, 5]


def test_errors():
    with pytest.raises(TypeError, match="data must be real numbers"):
        so.segment_var(np.complex64([1]), np.int32([0]))
    with pytest.raises(TypeError, match="ddof must be an integer"):
        so.segment_std(np.float32([1]), np.int32([0]), ddof=0.5)
    for ddof in (2**40, -(2**70)):
        with pytest.raises(ValueError, match="ddof must be at most"):
            so.segment_var(np.float32([1]), np.int32([0]), ddof=ddof)
