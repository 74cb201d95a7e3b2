import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from graphs import SEGMENTS, assert_equal, messages, random_graph
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_same

import jax_segops as so

FLOATS = [np.float32, np.float64, np.float16, jnp.bfloat16]
SHAPES = [((), ()), ((19,), ()), ((3, 8), (3,)), ((4, 21), (4, 21)), ((2, 5), (1, 5)), ((70,), ())]


@pytest.mark.parametrize("dtype", [*FLOATS, np.int32, np.int8, np.complex64])
@pytest.mark.parametrize(("features", "heads"), SHAPES)
def test_weighted_sum_over_neighbours(features, heads, dtype, implementation, x64):
    x, w, senders, receivers = graph = random_graph(features, heads, dtype)
    sums = so.segment_sum(
        x, receivers, SEGMENTS, take=senders, weights=w, implementation=implementation
    )
    assert_equal(sums, oracle.segment_sum(*messages(graph), SEGMENTS)[0].astype(dtype))


@pytest.mark.parametrize("implementation", ["native", "xla"])
@given(st.integers(0, 2**32))
def test_any_mix_of_options(implementation, seed):
    rng = np.random.default_rng(seed)
    shape, count = rng.choice([0, 1, 2, 3, 9, 40], rng.integers(1, 4)), int(rng.integers(6))
    data, axis = inputs.whole_numbers(rng, shape), int(rng.integers(len(shape)))
    grouping, options = {}, {"axis": axis}
    if rng.random() < 0.5:
        grouping["take"] = inputs.ids(rng, 30, shape[axis])
        shape[axis] = 30

    def beside_rows():
        return [n if d == axis or rng.random() < 0.5 else 1 for d, n in enumerate(shape)]

    if rng.random() < 0.3:
        grouping["offsets"] = inputs.offsets(rng, shape[axis], count)
    else:
        grouping["segment_ids"] = inputs.ids(rng, beside_rows(), count)
        options["mode"] = "clip" if "take" not in grouping and rng.random() < 0.3 else None
    if rng.random() < 0.5:
        options["where"] = rng.random(beside_rows()) < 0.8
    weights = inputs.whole_numbers(rng, beside_rows())
    rows, ids = oracle.rows_and_ids(data, axis, **grouping)
    sums, counts = oracle.segment_sum(rows * weights, ids, count, **options)

    options |= {"num_segments": count, "weights": weights, "implementation": implementation}
    assert_equal(so.segment_sum(data, **grouping, **options), np.float32(sums))
    means = so.segment_mean(data, fill_value=9, **grouping, **options)
    np.testing.assert_allclose(means, np.where(counts, sums / counts.clip(1), 9), rtol=1e-6)


@pytest.mark.parametrize("dtype", [*inputs.DTYPES[1:], np.complex64, jnp.float8_e4m3fn])
def test_it_is_a_drop_in(dtype, implementation, x64):
    data, ids = np.array([3, 1, 2, 4], dtype), np.int32([0, 0, 7, -1])
    for arguments in [(), (False, False, 3, "clip")]:
        ours = so.segment_sum(data, ids, 2, *arguments, implementation=implementation)
        assert_same(ours, jax.ops.segment_sum(data, ids, 2, *arguments))


def test_a_scalar_is_counted_once_for_each_id(implementation):
    assert so.segment_sum(1, np.int32([0, 2, 2]), implementation=implementation).tolist() == [
        1,
        0,
        2,
    ]


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32])
def test_integers_wrap(dtype, implementation):
    data = np.full(3, np.iinfo(dtype).max, dtype)
    total = so.segment_sum(data, np.zeros(3, int), 1, implementation=implementation)
    assert_same(total, data.sum(dtype=dtype, keepdims=True))


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_half_precision_does_not_stall(dtype, implementation):
    ones, ids, options = (
        np.ones(2**13, dtype),
        np.zeros(2**13, int),
        {"implementation": implementation},
    )
    assert so.segment_sum(ones, ids, 1, **options).tolist() == [2**13]
    assert so.segment_mean(100 * ones, ids, 1, **options).tolist() == [100]
    assert set(so.segment_softmax(ones, ids, 1, **options).tolist()) == {2**-13}
    gradient = jax.grad(lambda x: so.segment_sum(x, ids, 1, take=ids, **options)[0])(ones[:1])
    assert gradient.tolist() == [2**13]


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_the_kernel_reads_every_half_precision_number(dtype, instruction_set):
    data = np.arange(2**16, dtype=np.uint16).view(dtype).reshape(-1, 64)
    sums = so.segment_sum(data, np.arange(len(data)), implementation="native")
    # XLA flushes the subnormals of bfloat16 when it rounds the sums.
    keep = ~(abs(oracle.comparable(data)) < 2.0**-126)
    assert_equal(np.asarray(sums)[keep], data[keep])


@pytest.mark.parametrize("dtype", [*inputs.DTYPES, np.complex64])
def test_a_mean_has_the_type_of_jnp_mean(dtype, implementation, x64):
    data = np.array([100, 100, 0, 0]).astype(dtype)
    means = so.segment_mean(data, np.int32([0, 0, 0, 0]), 2, implementation=implementation)
    assert_same(means, jnp.stack([jnp.mean(data), jnp.mean(data[2:])]))


def test_a_complex_mean_takes_a_complex_fill_value():
    for fill in (1j, 2, 0.5, np.complex64(1j)):
        assert so.segment_mean(np.complex64([3j]), np.int32([0]), 2, fill_value=fill).tolist() == [
            3j,
            fill,
        ]


def test_weights_promote_the_data(implementation):
    data, ids, weights = np.int32([1, 2]), np.int32([0, 0]), np.float32([0.5, 0.25])
    options = {"weights": weights, "implementation": implementation}
    assert_same(so.segment_sum(data, ids, **options), np.float32([1]))
    assert_same(so.segment_mean(data, ids, **options), np.float32([0.5]))
    assert_same(so.segment_max(data, ids, 2, fill_value=0.1, **options), np.float32([0.5, 0.1]))
    options["weights"] = data
    assert_same(so.segment_mean(data, ids, **options), np.float32([2.5]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, i: so.segment_sum(x > 0, i), TypeError, "data must be numbers"),
        (lambda x, i: so.segment_softmax(1j * x, i), TypeError, "data must be real"),
        (lambda x, i: so.segment_sum(x, i, bucket_size=0), ValueError, "bucket_size must be pos"),
        (lambda x, i: so.segment_sum(x, i, weights=x[:2]), ValueError, r"weights must .* \(4,\)"),
        (lambda x, i: so.segment_sum(x, i, weights=[1]), TypeError, "weights must be an array"),
        (lambda x, i: so.segment_max(x, i, weights=x * 1j), TypeError, "weights must be ordered"),
        (
            lambda x, i: so.segment_sum(x, i, weights=x.astype(jnp.float8_e5m2)),
            TypeError,
            "weights must have a dtype that promotes",
        ),
        (lambda x, i: so.segment_mean(x, i, fill_value=x), ValueError, "fill_value must be a sca"),
        (lambda x, i: so.segment_sum(x[:2], i), ValueError, "senders as take="),
        (lambda x, i: so.segment_sum(x[:2], offsets=i, weights=x), ValueError, "senders as take="),
        (lambda x, i: so.segment_sum(x, offsets=i.reshape(2, 2)), ValueError, "offsets.ndim - 1"),
        (
            lambda x, i: so.segment_sum(1, i[None], weights=x[:, None]),
            ValueError,
            "weights must broadcast",
        ),
        (lambda x, i: so.segment_softmax(x[:2], i), ValueError, "(?m)the axis to reduce.$"),
        (lambda x, i: so.segment_sum(x, i, take=i[None]), ValueError, "vmap.*table.ravel"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones(4, np.float32), np.zeros(4, np.int32))


@pytest.mark.always
@pytest.mark.parametrize("function", [so.segment_sum, so.segment_mean, so.segment_max])
def test_a_factor_of_false_is_a_zero_like_any_other(function, implementation):
    """XLA would turn the product into a selection, which drops the NaN."""
    numbers, flags = np.float32([1, np.nan]), np.array([True, False])

    def call(data, weights):
        return function(data, np.int32([0, 0]), 1, weights=weights, implementation=implementation)

    converted = jax.jit(lambda flags: call(numbers, flags.astype(np.float32)))(flags)
    assert np.isnan([call(numbers, flags), call(flags, numbers), converted]).all()
