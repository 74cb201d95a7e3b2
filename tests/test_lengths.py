"""Segments that are given by their lengths, or by offsets that differ within a batch."""

import functools

import inputs
import jax
import numpy as np
import oracle
import pytest
from graphs import assert_equal

import jax_segops as so

FUNCTIONS = [
    so.segment_argmin,
    so.segment_max,
    so.segment_sum,
    so.segment_mean,
    so.segment_rank,
    functools.partial(so.segment_top_k, k=2),
    so.segment_softmax,
]
DATA = np.float32([1, 1, 7, 7, 7, 7])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_lengths_stand_for_their_running_sum(function, implementation):
    f = functools.partial(function, DATA, implementation=implementation)
    assert_equal(f(lengths=np.int8([2, -5, 0, 2])), f(offsets=np.int32([0, 2, 2, 2, 4])))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("is_x64", [False, True])
def test_the_running_sum_never_overflows(dtype, is_x64, implementation):
    lengths = np.array([1, *[np.iinfo(dtype).max] * 4, 5], dtype)
    with jax.enable_x64(is_x64):
        sums = so.segment_sum(DATA, lengths=lengths, implementation=implementation)
    assert sums.tolist() == [1, 29, 0, 0, 0, 0]


@pytest.mark.parametrize("kind", ["clean", "too long", "negative", "vast"])
@pytest.mark.parametrize("by", ["offsets", "lengths"])
def test_a_mean_over_many_segments_counts_only_their_own_rows(by, kind, implementation):
    """So many segments make plain JAX mark their borders. Clean ones give their counts directly."""
    rng = np.random.default_rng(0)
    data, lengths = inputs.whole_numbers(rng, 2**17), rng.integers(0, 4, 2**16, np.int32)
    lengths[[7, 9, 11, 13]] = {"clean": 3, "too long": 30_000, "negative": -5, "vast": 2**30}[kind]
    steps = lengths if by == "offsets" else lengths.clip(0)
    offsets = np.concatenate([[0], steps.cumsum(dtype=np.int64)]).clip(-9, 2**31 - 1)
    sums, counts = oracle.segment_sum(*oracle.rows_and_ids(data, 0, offsets=offsets), len(lengths))
    given = {by: {"offsets": offsets, "lengths": lengths}[by]}
    means = so.segment_mean(data, fill_value=9, implementation=implementation, **given)
    np.testing.assert_allclose(means, np.where(counts, sums / counts.clip(1), 9), 1e-6)


@pytest.mark.parametrize("function", FUNCTIONS[:-1])
@pytest.mark.parametrize("shape", [(2, 5), (1, 5, 3), (2, 5, 3)])
def test_batched_offsets_act_as_the_ids_that_they_stand_for(function, shape, implementation):
    rng = np.random.default_rng(0)
    data, offsets = inputs.whole_numbers(rng, (2, 20, 3)), np.sort(rng.integers(0, 21, shape), 1)
    ids = np.apply_along_axis(lambda o: oracle.rows_and_ids(data, 1, offsets=o)[1], 1, offsets)

    def with_gradient(**grouping):
        f = functools.partial(function, axis=1, implementation=implementation, **grouping)
        return f(data), jax.grad(lambda x: jax.tree.leaves(f(x))[0].astype(float).sum())(data)

    assert_equal(with_gradient(offsets=offsets), with_gradient(segment_ids=ids, num_segments=4))
    from_zero = with_gradient(offsets=offsets - offsets[:, :1])
    assert_equal(with_gradient(lengths=np.diff(offsets, axis=1)), from_zero)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"lengths": np.ones(2)}, TypeError, "lengths must be integers"),
        ({"lengths": 3}, ValueError, r"lengths must be 1-D.* got shape \(\)"),
        ({"lengths": np.ones((2, 2), int)}, ValueError, r"lengths must have shape \(2,\)"),
        ({"lengths": np.ones(2, int), "num_segments": 3}, ValueError, r"len\(lengths\) = 2, got 3"),
        (
            {"lengths": np.ones(2, int), "offsets": np.ones(2, int)},
            TypeError,
            "offsets and lengths.$",
        ),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        so.segment_sum(DATA, **arguments)
