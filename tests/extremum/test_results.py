import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from oracle import assert_same

import jax_segops as so


def check(data, ids, num_segments, implementation, smallest=False, **options):
    extreme = so.segment_min if smallest else so.segment_max
    result = extreme(
        data, ids, num_segments, return_index=True, implementation=implementation, **options
    )
    assert_same(
        result, oracle.segment_extreme(data, ids, num_segments, smallest=smallest, **options)
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("smallest", [False, True])
@pytest.mark.parametrize("dtype", inputs.DTYPES, ids=str)
def test_dtypes(dtype, smallest, implementation, rng):
    with jax.enable_x64(dtype.itemsize == 8):
        for shape in [(700,), (150, 20)]:
            data, ids = inputs.values(rng, shape, dtype), inputs.ids(rng, shape[0], 90)
            check(data, ids, 90, implementation, smallest, skip_nan=len(shape) == 1 + smallest)


@pytest.mark.parametrize("dtype", inputs.NARROW_DTYPES, ids=str)
def test_every_pair_of_a_narrow_type(dtype, implementation):
    every = inputs.every_value(dtype)
    pairs = np.stack(np.meshgrid(every, every)).reshape(2, -1)
    ids = np.zeros(2, np.int32)
    numbers = oracle.comparable(pairs)
    for extreme, arg in [(so.segment_max, np.argmax), (so.segment_min, np.argmin)]:
        values, indices = extreme(pairs, ids, 1, return_index=True, implementation=implementation)
        assert_same(indices, arg(numbers, 0, keepdims=True).astype(np.int32))
        assert_same(values, np.take_along_axis(pairs, np.asarray(indices), 0))


def test_a_float_without_infinity_has_its_limit_in_empty_segments(implementation):
    data = jnp.ones(1, jnp.float8_e4m3fn)
    result = so.segment_max(data, jnp.array([0]), 2, implementation=implementation)
    assert result.astype(np.float32).tolist() == [1, -448]


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, jnp.float8_e5m2])
def test_filling_keeps_the_winners_bits(dtype, implementation, rng):
    narrow = np.dtype(dtype).itemsize == 1
    data = inputs.every_value(np.dtype(dtype)) if narrow else inputs.values(rng, 2000, dtype)
    ids = np.arange(len(data), dtype=np.int32)
    result = so.segment_max(data, ids, len(data) + 1, fill_value=2, implementation=implementation)
    assert_same(result, np.append(data, np.array(2, dtype)))


@pytest.mark.parametrize("mode", [None, "clip"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "uint32", "int64", "uint64"])
def test_ids_of_any_type_never_wrap(dtype, mode, implementation, rng, x64):
    limits = np.iinfo(dtype)
    choices = [0, 1, 100, limits.min, limits.max, limits.max // 2 + 1, min(2**32, limits.max)]
    ids = rng.choice(np.array(choices, dtype), 80)
    check(rng.random(80), ids, 150, implementation, mode=mode)


def test_numpy_ids_of_64_bits_do_not_wrap_without_x64(implementation):
    ids = np.array([0, 2**32, -(2**32)])
    result = so.segment_argmax(jnp.array([1, 9, 8]), ids, 1, implementation=implementation)
    assert result.tolist() == [0]


@pytest.mark.parametrize("mode", ["drop", "fill", "promise_in_bounds", *jax.lax.GatherScatterMode])
def test_only_clip_keeps_ids_out_of_range(mode):
    result = so.segment_argmax(jnp.array([9, 1, 1, 9]), jnp.array([-1, 0, 1, 2]), 2, mode=mode)
    assert result.tolist() == ([0, 3] if mode == jax.lax.GatherScatterMode.CLIP else [1, 2])


@pytest.mark.parametrize(
    ("axis", "ids_shape", "where_shape"),
    [
        (0, (5,), (5, 30, 7)),
        (1, (30,), (30,)),
        (-1, (7,), (5, 1, 7)),
        (1, (5, 30, 7), (30,)),
        (1, (1, 30, 7), (5, 30, 1)),
        (0, (5, 30, 1), (5, 1, 7)),
        (1, (5, 1, 7), (1, 1, 1)),
        (2, (1, 30, 7), (5, 1, 1)),
    ],
)
def test_axes_and_broadcasting(axis, ids_shape, where_shape, implementation, rng):
    data, where = inputs.values(rng, (5, 30, 7), np.float32), rng.random(where_shape) < 0.8
    check(data, inputs.ids(rng, ids_shape, 4), 4, implementation, axis=axis, where=where)


@pytest.mark.parametrize(
    ("shape", "axis", "num_segments"),
    [((0,), 0, 3), ((0,), 0, 0), ((4,), 0, 0), ((4, 0), 0, 2), ((0, 4), 1, 2), ((2, 0, 9), 1, 2)],
)
def test_zero_sizes(shape, axis, num_segments, implementation):
    data, ids = np.ones(shape, np.float32), np.zeros(shape[axis], np.int32)
    check(data, ids, num_segments, implementation, axis=axis, mode="clip")


def test_many_differently_broadcast_axes(implementation, rng):
    data, ids = inputs.values(rng, (2,) * 10, np.int8), inputs.ids(rng, (2, 1) * 4 + (2, 2), 2)
    check(data, ids, 2, implementation, axis=-1)


def test_false_hints_change_nothing(implementation, rng):
    data, ids = inputs.values(rng, 500, np.float32), inputs.ids(rng, 500, 9)
    result = so.segment_argmin(data, ids, 9, True, True, implementation=implementation)
    assert_same(result, oracle.segment_arg(data, ids, 9, smallest=True))


def test_memory_layout_changes_nothing(implementation, rng):
    data, ids = inputs.values(rng, (9, 40), np.float32), inputs.ids(rng, 40, 5)
    argmax = jax.jit(lambda x: so.segment_argmax(x.T, ids, 5, implementation=implementation).T)
    expected = oracle.segment_arg(data, ids, 5, axis=1)
    assert_same(argmax(data), expected)
    assert_same(argmax(inputs.column_major(data)), expected)
    result = so.segment_argmax(
        inputs.column_major(data), ids, 5, axis=1, implementation=implementation
    )
    assert_same(result, expected)


def test_traced_fill_values(implementation):
    @jax.jit
    def both(fill):
        arguments = jnp.array([1.0, 2.0]), jnp.array([1, 1]), 2
        options = {"fill_value": fill, "implementation": implementation}
        return so.segment_argmax(*arguments, **options), so.segment_min(*arguments, **options)

    assert_same(both(np.int8(-7)), (np.int32([-7, 1]), np.float32([-7, 1])))


@pytest.mark.parametrize(("ids", "expected"), [([], 0), ([-3], 0), ([127], 128)])
def test_default_number_of_segments(ids, expected):
    ids = jnp.array(ids, np.int8)
    assert so.segment_argmax(jnp.ones(len(ids)), ids).shape == (expected,)
    assert jax.jit(lambda x: so.segment_max(x, ids))(jnp.ones(len(ids))).shape == (expected,)
