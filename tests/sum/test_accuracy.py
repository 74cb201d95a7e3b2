"""A float32 sum is within 1e-4 of its terms' magnitudes, however long its segment is."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from meshes import BOTH, put

import jax_segops as so
from jax_segops._sum import scatters

TENTH = np.float32(0.1)
# One row at a time, this many tenths add up to 0.2% too much.
LONG = 200_000


def assert_accurate(actual, exact):
    """For terms of one sign. The bound is that for a mean of tenths, which is the tighter one."""
    np.testing.assert_allclose(actual, np.broadcast_to(exact, actual.shape), rtol=2e-5)


def ids_for(pattern, rows):
    rng, positions = np.random.default_rng(0), np.arange(rows, dtype=np.int32)
    if pattern == "hub":
        return np.where(rng.random(rows) < 0.7, 17, rng.integers(-1, 5001, rows)).astype(np.int32)
    return positions % pattern


@pytest.mark.parametrize(
    "rows", [1000, 1024, 1025, 2047, 5000, pytest.param(10**6, marks=pytest.mark.always)]
)
def test_the_mean_of_tenths(rows, implementation):
    data, ids = np.full(rows, TENTH), np.zeros(rows, np.int32)
    assert_accurate(so.segment_mean(data, ids, 1, implementation=implementation), 0.1)


@pytest.mark.cpu_kernels
def test_more_rows_than_float32_can_count(implementation):
    ids, options = jnp.zeros(2**25, np.int32), {"implementation": implementation}
    assert_accurate(so.segment_mean(1.0, ids, 1, **options), 1)
    assert_accurate(so.segment_mean(TENTH, ids, 1, **options), 0.1)
    shares = so.segment_softmax(jnp.zeros(2**25), ids, 1, **options)
    assert_accurate(jnp.stack([shares.min(), shares.max()]), 2**-25)


@pytest.mark.parametrize("pattern", [1, 3, "hub"])
@pytest.mark.parametrize("by", ["segment_ids", "offsets", "lengths"])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_each_way_to_name_segments(by, pattern, width, implementation):
    ids = ids_for(pattern, LONG)
    counts = np.bincount(ids[(ids >= 0) & (ids < 5000)], minlength=5000)
    named = {"segment_ids": ids, "lengths": counts, "offsets": np.append([0], counts.cumsum())}
    options = {by: named[by], "num_segments": 5000, "implementation": implementation}
    assert_accurate(so.segment_sum(np.full((LONG, width), TENTH), **options), 0.1 * counts[:, None])


@pytest.mark.parametrize("period", [2, 34, 256, 377, 512])
def test_a_long_segment_whose_rows_come_with_a_period(period):
    """Plain JAX deals a segment's rows among spare rows, which a period must not make uneven."""
    ids = ids_for(period, 2**22)
    sums = scatters.with_spare_rows(jnp.full(1, TENTH), ids, 0, 1)
    assert_accurate(sums, 0.1 * (ids == 0).sum())


@pytest.mark.always
@pytest.mark.cpu_kernels
@pytest.mark.parametrize(("width", "segments"), [(1, 2), (1, 2**19), (3, 2**17)])
def test_a_sum_does_not_depend_on_where_other_segments_lie(width, segments):
    """A table that kept a long sum accurate by sampling rows could be led past its segment.

    Adding up the same terms in the same order, wherever the others lie, shows that none samples.
    """
    rows, rng = 2**18, np.random.default_rng(0)
    data = np.full((rows, width), TENTH)
    sums = []
    for _ in range(4):
        # Each 64 rows hold the same number of the long segment's, so any cut of the rows at such a
        # border gives it the same parts.
        ids = rng.permuted(
            np.tile(np.int32([segments - 1] + [0] * 63), (rows // 64, 1)), axis=1
        ).ravel()
        sums.append(so.segment_sum(data, ids, segments, implementation="native")[0])
    assert_accurate(sums[0], 0.1 * rows * 63 / 64)
    np.testing.assert_array_equal(sums, [sums[0]] * 4)


@pytest.mark.parametrize("repeats", [3, 5, 256])
def test_the_gradient_of_a_row_that_is_repeated_and_taken_very_often(repeats, implementation):
    senders = np.zeros(LONG // 10, np.int32)
    options = {"weights": np.full((len(senders), repeats, 1), TENTH), "take": senders}

    def total(x):
        return so.segment_sum(x, senders, 1, implementation=implementation, **options).sum()

    assert_accurate(jax.grad(total)(jnp.ones((1, 1, 2))), 0.1 * repeats * len(senders))


def test_a_huge_segment_does_not_disturb_the_others(implementation):
    ids = ids_for(3, LONG)
    data = np.float32([1e30, 1e-20, np.nan])[ids]
    sums = so.segment_sum(data, ids, 3, implementation=implementation)
    assert_accurate(sums, np.bincount(ids, data))


@pytest.mark.parametrize("kind", ["ids per element", "mask per element", "complex", "vmap"])
def test_other_kinds_of_call(kind, implementation):
    data, ids = np.full((LONG, 2), TENTH), np.zeros(LONG, np.int32)
    add_up = functools.partial(so.segment_sum, num_segments=1, implementation=implementation)
    calls = {
        "ids per element": lambda: add_up(data, np.stack([ids, ids], 1)),
        "mask per element": lambda: add_up(data, ids, where=data > 0),
        "complex": lambda: add_up(np.complex64(1j * data), ids).imag,
        "vmap": lambda: jax.vmap(add_up, (1, 0))(data, np.stack([ids, ids])),
    }
    assert_accurate(calls[kind](), 0.1 * LONG)


@pytest.mark.parametrize("function", ["sum", "mean", "max", "top_k", "max under vmap"])
@pytest.mark.parametrize("width", [1, 3, 40])
def test_the_gradient_of_a_node_that_is_taken_very_often(function, width, implementation):
    senders, receivers = np.zeros(LONG, np.int32), np.arange(LONG, dtype=np.int32)
    options = {"num_segments": LONG, "implementation": implementation}

    def layer(x):
        if function == "top_k":
            return so.segment_top_k(x, receivers, k=1, take=senders, **options)[0]
        if function == "max under vmap":
            pool = lambda take, ids: so.segment_max(x, ids, take=take, **options)  # noqa: E731
            return jax.vmap(pool)(senders.reshape(2, -1), receivers.reshape(2, -1))
        return getattr(so, f"segment_{function}")(x, receivers, take=senders, **options)

    result, pull_back = jax.vjp(layer, jnp.ones((1, width)))
    assert_accurate(pull_back(jnp.full_like(result, TENTH))[0], 0.1 * LONG)


@pytest.mark.parametrize("function", [so.segment_sum, so.segment_max])
def test_the_gradient_of_a_weight_that_very_many_columns_share(function, implementation):
    data, ids = np.full((1, 10**6), TENTH), np.int32([0])

    def total(weights):
        return function(data, ids, 1, weights=weights, implementation=implementation).sum()

    assert_accurate(jax.grad(total)(jnp.ones(1)), 10**5)


def test_the_gradient_of_a_weight_that_all_rows_share(implementation):
    data, ids = np.full((LONG, 2, 3), TENTH), ids_for(7, LONG)

    def total(weights):
        return so.segment_sum(data, ids, 7, weights=weights, implementation=implementation).sum()

    assert_accurate(jax.grad(total)(jnp.ones((1, 2))), 0.3 * LONG)


@pytest.mark.always
def test_the_gradient_of_an_array_that_a_batch_compresses(implementation):
    def total(a):
        keep = functools.partial(so.compress, a=a, axis=0, size=1, implementation=implementation)
        return (TENTH * jax.vmap(keep)(np.ones((LONG, 1), bool))).sum()

    assert_accurate(jax.grad(total)(jnp.ones((1, 3))), 0.1 * LONG)


@pytest.mark.parametrize("shared", ["data", "weights", "mean's fill", "max's fill", "padding"])
def test_the_gradient_of_a_bfloat16_that_is_broadcast(shared, implementation):
    ids, options = np.arange(30_000), {"implementation": implementation}
    ones, nowhere = jnp.ones(len(ids), jnp.bfloat16), {"where": ids < 0, **options}
    calls = {
        "data": lambda x: so.segment_sum(x, ids, **options),
        "weights": lambda x: so.segment_sum(ones, ids, weights=x[None], **options),
        "mean's fill": lambda x: so.segment_mean(ones, ids, fill_value=x, **nowhere),
        "max's fill": lambda x: so.segment_max(ones, ids, fill_value=x, **nowhere),
        "padding": lambda x: so.compress(ids < 0, ones, size=len(ids), fill_value=x, **options),
    }
    (gradient,) = jax.vjp(calls[shared], ones[0])[1](ones / 10)
    assert float(gradient) == pytest.approx(3000, rel=2**-8)


def test_the_derivative_of_a_softmax(implementation):
    """Adding the same number to all logits changes nothing, if the sum in between is right."""
    ids = np.zeros(LONG, np.int32)
    softmax = functools.partial(so.segment_softmax, segment_ids=ids, implementation=implementation)
    shares, change = jax.jvp(softmax, (jnp.zeros(LONG),), (jnp.ones(LONG),))
    assert abs(change / shares).max() < 4e-5


@pytest.mark.parametrize("width", [1, 4])
def test_sharded_rows(mesh, width, implementation):
    data, ids = np.full((4 * LONG, width), TENTH), np.zeros(4 * LONG, np.int32)
    mean = jax.jit(
        functools.partial(so.segment_mean, num_segments=1, implementation=implementation)
    )
    assert_accurate(mean(put(mesh, data, BOTH), put(mesh, ids, BOTH)), 0.1)


@pytest.mark.parametrize("width", [1, 9])
def test_symbolic_sizes(width):
    rows, segments = jax.export.symbolic_shape("rows, segments")
    mean = jax.jit(
        lambda ids, like: so.segment_mean(
            np.full((1, width), TENTH), ids, like.shape[0], implementation="xla"
        )
    )
    types = (jax.ShapeDtypeStruct((size,), np.int32) for size in (rows, segments))
    exported = jax.export.export(mean)(*types)
    assert_accurate(exported.call(ids_for(2, 2**22), np.zeros(2, np.int32)), 0.1)


def test_bucket_size_is_ignored(implementation):
    data, ids = np.full(10**5, TENTH), np.arange(10**5, dtype=np.int32)
    sums = so.segment_sum(data, ids, 10**6, bucket_size=1, implementation=implementation)
    np.testing.assert_array_equal(sums, np.pad(data, (0, 9 * 10**5)))
