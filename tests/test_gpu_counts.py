"""What the CUDA kernels ask of a GPU, as the emulator counts it. These are counts, not speeds.

`pytest -s -v --all-cases --emulator=build/native` prints them. The atomics are best cases, since
blocks run one at a time.
"""

import ctypes
import functools

import jax
import numpy as np
import oracle
import pytest
from graphs import with_gradients

import jax_segops as so
from jax_segops import _extensions

pytestmark = pytest.mark.emulated

argmax = functools.partial(so.segment_argmax, implementation="native")


class Counts(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64)
        for name in ("launches", "cleared_bytes", "global_atomics", "most_loads_by_a_thread")
    ]


def take_counts():
    function = ctypes.CDLL(_extensions.EXTENSIONS["cpu"].module.__file__).EmulatorTakeCounts
    function.restype = Counts
    return function()


def scratch_bytes(function, **arrays):
    return jax.jit(function).lower(**arrays).compile().memory_analysis().temp_size_in_bytes


def counts_of(function, expected, **arrays):
    take_counts()
    oracle.assert_same(jax.jit(function)(**arrays), expected)
    counts = take_counts()
    figures = {name: getattr(counts, name) for name, _ in Counts._fields_}
    print(figures | {"scratch_bytes": scratch_bytes(function, **arrays)})
    return counts


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def wide_problem(rng, membership, rows, segments):
    """The arrays that put random rows into random segments, all but `data`."""
    ids = rng.integers(0, segments, rows, np.int32)
    if membership == "offsets":
        return {"offsets": np.sort(ids).searchsorted(np.arange(segments + 1)).astype(np.int32)}
    if membership == "take":
        return {"segment_ids": ids, "take": rng.integers(0, rows, rows, np.int32)}
    return {"segment_ids": ids}


def counts_of_argmax(data, segments, **arrays):
    expected = oracle.segment_arg(*oracle.rows_and_ids(data, 0, **arrays), segments)
    return counts_of(
        functools.partial(argmax, num_segments=segments), expected, data=data, **arrays
    )


@pytest.mark.parametrize("membership", ["ids", "offsets", "take"])
@pytest.mark.parametrize("function", [so.segment_argmax, so.segment_max])
def test_wide_rows_need_no_table_of_keys(rng, membership, function):
    rows, segments = 10**6, 800_000
    call = functools.partial(function, num_segments=segments, implementation="native")
    data = jax.ShapeDtypeStruct((rows, 128), np.float32)
    scratch = scratch_bytes(call, data=data, **wide_problem(rng, membership, rows, segments))
    print({"scratch_bytes": scratch})
    assert scratch < 40e6  # A key for each result would take 819 MB.


@pytest.mark.parametrize("membership", ["ids", "offsets", "take"])
def test_wide_rows_take_atomics_by_the_row(rng, membership):
    rows, segments = 40_000, 32_000
    data = rng.standard_normal((rows, 128), np.float32)
    counts = counts_of_argmax(data, segments, **wide_problem(rng, membership, rows, segments))
    assert counts.global_atomics <= (0 if membership == "offsets" else 2 * rows)


@pytest.mark.parametrize("membership", ["ids", "offsets"])
def test_a_hub_is_shared_between_threads(rng, membership):
    rows, segments = 40_000, 8000
    ids = np.where(rng.random(rows) < 0.5, 7, rng.integers(0, segments, rows)).astype(np.int32)
    offsets = np.sort(ids).searchsorted(np.arange(segments + 1))
    arrays = {"segment_ids": ids} if membership == "ids" else {"offsets": offsets}
    counts = counts_of_argmax(rng.standard_normal((rows, 128), np.float32), segments, **arrays)
    assert 0 < counts.most_loads_by_a_thread <= 200


@pytest.mark.parametrize("segments", [16, 5000, 100_000])
def test_single_values_take_two_launches(rng, segments):
    rows = 10**6
    data, ids = rng.standard_normal(rows, np.float32), rng.integers(0, segments, rows, np.int32)
    counts = counts_of_argmax(data, segments, segment_ids=ids)
    assert counts.launches == 2
    assert counts.global_atomics <= (rows / 2 if rows >= 32 * segments else rows)


def test_a_small_call_with_a_large_table_is_spread_over_many_blocks(rng):
    """With tables in shared memory it would get 10 blocks, each with one atomic per slot."""
    data, ids = rng.standard_normal((50_000, 8), np.float32), rng.integers(0, 2500, 50_000, "i4")
    assert counts_of_argmax(data, 2500, segment_ids=ids).global_atomics > 10 * 2500 * 8


def test_a_batch_of_small_entries_takes_one_launch_and_no_table(rng):
    entries, rows, segments = 2048, 4096, 1024
    data = rng.standard_normal((entries, rows), np.float32)
    ids = rng.integers(0, segments, (entries, rows), np.int32)
    call = jax.vmap(functools.partial(argmax, num_segments=segments))
    expected = jax.vmap(functools.partial(argmax, num_segments=segments, implementation="xla"))
    counts = counts_of(call, expected(data, ids), data=data, segment_ids=ids)
    assert (counts.launches, counts.global_atomics, counts.cleared_bytes) == (1, 0, 0)
    assert scratch_bytes(call, data=data, segment_ids=ids) < 1024


def test_values_without_indices_need_no_table_of_keys(rng):
    rows, segments = 10**5, 10**5
    arrays = {
        "data": rng.standard_normal(rows, np.float32),
        **wide_problem(rng, "ids", rows, segments),
    }
    call = functools.partial(so.segment_max, num_segments=segments, implementation="native")
    counts_of(call, jax.ops.segment_max(**arrays, num_segments=segments), **arrays)
    assert scratch_bytes(call, **arrays) < 1024


@pytest.mark.parametrize(("rows", "width"), [(10**6, 1), (100_000, 16)])
def test_a_sum_and_its_gradient_have_the_same_bits_on_any_card(rng, rows, width):
    """One hub receives all edges, and another sends them. Each run shuffles the blocks anew."""
    emulator = ctypes.CDLL(_extensions.EXTENSIONS["cpu"].module.__file__)
    data, weights = rng.random((2, width), np.float32), rng.random(rows, np.float32)
    hub = np.ones(rows, np.int32)
    add_up = functools.partial(so.segment_sum, num_segments=2, implementation="native")
    layer = jax.jit(with_gradients(lambda x, w, i: add_up(x, i, take=i, weights=w)))
    runs = []
    for card in (2, 1, 0):
        emulator.EmulatorUseGpu(card)
        take_counts()
        runs.append(jax.device_get(layer(data, weights, hub)))
        counts = take_counts()
        assert counts.global_atomics == 0
        assert 0 < counts.most_loads_by_a_thread <= 1000
        oracle.assert_same(runs[-1], runs[0])
    print({name: getattr(counts, name) for name, _ in Counts._fields_})
    sums, (gradient, _) = runs[0]
    total = weights.sum(dtype=np.float64)
    np.testing.assert_allclose(sums[1], total * data[1], rtol=2e-5)
    np.testing.assert_allclose(gradient[1], total * sums[1], rtol=2e-5)


def test_top_k_takes_less_than_an_atomic_a_row(rng):
    rows, segments, k = 200_000, 200, 32
    data, ids = rng.standard_normal(rows, np.float32), rng.integers(0, segments, rows, np.int32)
    call = functools.partial(so.segment_top_k, num_segments=segments, k=k, implementation="native")
    counts = counts_of(call, oracle.top_k(data, ids, segments, k=k), data=data, segment_ids=ids)
    assert counts.launches == 4
    assert counts.global_atomics < rows


def test_top_k_takes_few_atomics_if_most_segments_are_padding(rng):
    rows, segments, k = 100_000, 5000, 32
    data, ids = rng.standard_normal(rows, np.float32), rng.integers(0, 500, rows, np.int32)
    call = functools.partial(so.segment_top_k, num_segments=segments, k=k, implementation="native")
    counts = counts_of(call, oracle.top_k(data, ids, segments, k=k), data=data, segment_ids=ids)
    assert counts.global_atomics < 2 * rows


def test_nonzero_takes_two_launches(rng):
    a, size = rng.random(10**6) < 0.01, 20_000
    call = functools.partial(so.nonzero, size=size, return_count=True, implementation="native")
    counts = counts_of(call, oracle.nonzero(a, size), a=a)
    assert (counts.launches, counts.global_atomics) == (2, 0)
