"""Without x64, JAX would wrap 64-bit NumPy integers around to 32 bits. No argument lets it."""

import numpy as np
import pytest

import jax_segops as so

IDS, ONES = np.zeros(2, int), np.ones(2, np.int32)
WIDE = [np.int64([2**31 - 1, 2**31]), np.int64([0, -(2**31) - 1]), np.uint64([1, 2**32])]
REFUSED = {
    "data": [
        lambda x: so.segment_argmax(x, IDS, 1),
        lambda x: so.segment_min(x, IDS, 1),
        lambda x: so.segment_sum(x[1], IDS, 1),
        lambda x: so.segment_sum(int(x[1]), IDS, 1),
        lambda x: so.segment_mean(x, IDS, 1),
        lambda x: so.segment_softmax(x, IDS, 1),
        lambda x: so.segment_top_k(x, IDS, 1, k=1),
        lambda x: so.segment_rank(x, IDS, 1),
    ],
    "weights": [lambda x: so.segment_sum(ONES, IDS, 1, weights=x)],
    "operand": [lambda x: so.top_k(x, 1)],
    "a": [lambda x: so.compress(ONES, x)],
    "fill_value": [lambda x: so.compress(IDS, ONES[None], 1, size=1, fill_value=x[1:])],
}


@pytest.mark.parametrize("wide", WIDE, ids=str)
@pytest.mark.parametrize("name", REFUSED)
def test_values_that_do_not_fit_are_refused(name, wide):
    for call in REFUSED[name]:
        with pytest.raises(ValueError, match=f"^{name} must fit u?int32 .* jax_enable_x64"):
            call(wide)


def test_values_that_fit_are_taken():
    assert so.segment_argmax(np.int64([-(2**31), 2**31 - 1]), IDS, 1).tolist() == [1]
    assert so.segment_argmax(np.uint64([2**31, 2**32 - 1]), IDS, 1).tolist() == [1]


def test_x64_takes_them_all(x64):
    assert [so.segment_argmax(wide, IDS, 1)[0] for wide in WIDE] == [1, 0, 1]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_search_finds_them(dtype):
    a = np.array([0, 2**32], dtype)
    assert so.flatnonzero(a, size=1).tolist() == so.argwhere(a)[0].tolist() == [1]
    assert so.compress(a, np.int32([5, 6])).tolist() == [6]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_as_indices_they_are_out_of_range(dtype):
    wide = np.array([0, 2**32], dtype)
    assert so.segment_sum(ONES, wide, 1).tolist() == [1]
    assert so.segment_sum(1, wide[1], 1).tolist() == [0]
    assert so.segment_sum(ONES, IDS, 1, take=wide).tolist() == [1]
    assert so.segment_sum(ONES, offsets=wide).tolist() == [2]
    assert so.segment_sum(ONES, lengths=wide).tolist() == [0, 2]
    assert so.segment_rank(None, wide, 1, fill_value=-1).tolist() == [0, -1]
