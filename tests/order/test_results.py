import functools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)
shapes = array_shapes(max_dims=3, min_side=0, max_side=24)
generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(shapes, st.sampled_from(inputs.DTYPES), st.integers(0, 6), generators, st.data())
def test_both_match_a_stable_sort(shape, dtype, num_segments, rng, data):
    axis, k = data.draw(st.integers(0, len(shape) - 1)), data.draw(st.sampled_from([0, 1, 3, 40]))
    selector_shapes = st.just((shape[axis],)) | st.tuples(*(st.sampled_from([n, 1]) for n in shape))
    values, options = inputs.values(rng, shape, dtype), {"axis": axis}
    if data.draw(st.booleans()):
        arrays = {"offsets": inputs.offsets(rng, shape[axis], num_segments)}
    else:
        ids_shape = data.draw(selector_shapes)
        arrays = {"segment_ids": inputs.ids(rng, ids_shape, num_segments)}
        options["mode"] = data.draw(st.sampled_from([None, "clip"]))
    options |= {"skip_nan": data.draw(st.booleans()), "num_segments": num_segments}
    if data.draw(st.booleans()):
        options["where"] = rng.random(data.draw(selector_shapes)) < 0.7
    largest = data.draw(st.booleans())

    def both(values, name):
        shared = {"largest": largest, "implementation": name, **arrays, **options}
        return so.segment_top_k(values, k=k, **shared), so.segment_rank(values, **shared)

    with jax.enable_x64(dtype.itemsize == 8):
        problem = oracle.rows_and_ids(values, axis, **arrays)
        options_of_oracle = options | {"smallest": not largest}
        expected = (
            oracle.top_k(*problem, k=k, **options_of_oracle),
            oracle.rank(*problem, **options_of_oracle),
        )
        assert_same(jax.jit(lambda x: [both(x, "native"), both(x, "xla")])(values), [expected] * 2)


def test_one_place_is_the_maximum(implementation):
    data, ids = inputs.values(RNG, (300, 3), np.float32), inputs.ids(RNG, 300, 200)
    options = {"fill_value": 7, "implementation": implementation}
    values, indices = so.segment_top_k(data, ids, 200, k=1, **options)
    assert_same(
        (values[:, 0], indices[:, 0]), so.segment_max(data, ids, 200, return_index=True, **options)
    )


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.float8_e4m3fn])
def test_narrow_types(dtype, implementation):
    data = RNG.permutation(inputs.every_value(np.dtype(dtype)))
    ids, options = np.zeros(len(data), np.int32), {"implementation": implementation}
    assert_same(so.segment_top_k(data, ids, 1, k=9, **options), oracle.top_k(data, ids, 1, k=9))
    assert_same(so.segment_rank(data, ids, 1, **options), oracle.rank(data, ids, 1))


@pytest.mark.parametrize("dtype", [bool, jnp.int4, jnp.bfloat16, np.float64])
@pytest.mark.parametrize("k", [1, 3])
def test_far_more_places_than_rows(dtype, k, implementation, x64):
    dtype = np.dtype(dtype)
    data = (
        RNG.choice(inputs.every_value(dtype), (2, 30))
        if dtype == jnp.int4
        else inputs.values(RNG, (2, 30), dtype)
    )
    ids = RNG.choice([-1, 0, 7, 999, 1000], 30)
    options = {"k": k, "axis": 1, "skip_nan": True, "where": RNG.random((2, 30)) < 0.9}
    found = so.segment_top_k(data, ids, 1000, implementation=implementation, **options)
    assert_same(found, oracle.top_k(data, ids, 1000, **options))


@pytest.mark.parametrize(("k", "width"), [(0, 1), (2, 0)])
def test_an_empty_result_is_a_constant(k, width, implementation):
    """XLA would otherwise take many seconds to compile it, since it has so many segments."""
    top_k = jax.jit(lambda x, i: so.segment_top_k(x, i, 10**8, k=k, implementation=implementation))
    assert "%arg" not in top_k.lower(np.ones((5, width)), np.arange(5)).as_text()


@pytest.mark.parametrize("num_segments", [5, 2**31 - 1])
@pytest.mark.parametrize(("shape", "axis"), [((90,), 0), ((2, 40), 1)])
def test_ranks_by_position_and_in_any_number_of_segments(shape, axis, num_segments, implementation):
    ids = RNG.choice(np.int32([-1, 0, 1, 4, num_segments - 1]), shape)
    data = inputs.values(RNG, shape, np.float32)
    options = {"axis": axis, "where": RNG.random(shape) < 0.9}
    for given_data, values in [(None, np.zeros(shape)), (data, data)]:
        ranks = so.segment_rank(
            given_data, ids, num_segments, implementation=implementation, **options
        )
        assert_same(ranks, oracle.rank(values, ids, num_segments, **options))


def test_the_memory_of_a_rank_follows_the_rows(implementation):
    arrays = jnp.zeros(1000), jnp.zeros(1000, int)
    rank = jax.jit(lambda *x: so.segment_rank(*x, 2**31 - 1, implementation=implementation))
    assert rank.lower(*arrays).compile().memory_analysis().temp_size_in_bytes < 100 * 1000


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("k", [1, 20, 1000, None])
def test_temporary_memory_is_within_the_documented_limits(k):
    for rows, segments in [(10**6, 1), (10**6, 10**4), (10**6, 10**6), (10**4, 10**5)]:
        arrays = jax.ShapeDtypeStruct((rows,), np.float32), jax.ShapeDtypeStruct((rows,), np.int32)
        function = so.segment_rank if k is None else functools.partial(so.segment_top_k, k=k)
        call = jax.jit(functools.partial(function, num_segments=segments, implementation="native"))
        memory = call.lower(*arrays).compile().memory_analysis()
        print(f"k={k}, {rows} in {segments}: {memory.temp_size_in_bytes / rows:.1f} bytes a row")
        moved = memory.argument_size_in_bytes + memory.output_size_in_bytes
        assert memory.temp_size_in_bytes <= (6 if segments > rows and k != 1000 else 3) * moved


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"k": -1}, ValueError, "k must not be negative, got -1"),
        ({"k": 1.5}, TypeError, "k must be an integer, got 1.5"),
        ({"k": 2**30}, ValueError, r"num_segments \* k must be at most 2\*\*31 - 1, got 2 \*"),
        ({"largest": 1}, TypeError, "largest must be a static bool, got 1"),
        ({"data": None}, TypeError, "data must be an array .* got NoneType"),
    ],
)
def test_bad_arguments(arguments, error, message):
    valid = {"data": np.ones(3), "segment_ids": np.arange(3), "num_segments": 2, "k": 1}
    with pytest.raises(error, match=message):
        so.segment_top_k(**valid | arguments)


def test_other_bad_arguments():
    with pytest.raises(jax.errors.ConcretizationTypeError, match="`k` must be static"):
        jax.jit(lambda k: so.segment_top_k(np.ones(3), np.arange(3), 2, k=k))(1)
    with pytest.raises(TypeError, match="segment_ids must be given if data is None"):
        so.segment_rank(None, offsets=np.arange(3))
    with pytest.raises(TypeError, match="segment_ids must be integers"):
        so.segment_rank(None, np.ones(3, np.complex64), 2)
    with pytest.raises(ValueError, match=r"axis .* segment_ids"):
        so.segment_rank(None, np.arange(3), 2, axis=1)
    with pytest.raises(ValueError, match=r"where .* segment_ids"):
        so.segment_rank(None, np.arange(3), 2, where=np.ones(2, bool))
