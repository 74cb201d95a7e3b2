"""The functions of docs/recipes.md, as they stand there, agree with NumPy."""

import jax
import numpy as np
import pytest
from processes import ROOT

pytestmark = pytest.mark.usefixtures("standard_promotion")


@pytest.fixture
def recipes(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.recipes import page

    return page()


def sequences(rng, rows, count):
    """Sorted ids, some of which are absent, and the places where a new one starts."""
    ids = np.sort(rng.integers(0, count, rows, np.int32) // 2 * 2)
    return ids, np.flatnonzero(np.diff(ids)) + 1


def test_a_running_sum_is_accurate_and_keeps_a_nan_in_its_segment(recipes):
    rng = np.random.default_rng(0)
    ids, starts = sequences(rng, 2**20 + 3, 40_000)
    x = rng.random(len(ids), np.float32)
    x[1000] = np.nan
    expected = np.concatenate([part.cumsum(dtype=float) for part in np.split(x, starts)])
    np.testing.assert_allclose(jax.jit(recipes["running_sum"])(x, ids), expected, rtol=1e-6)


@pytest.mark.parametrize("features", [(), (4,)])
def test_a_running_sum_counts_bools_in_a_batch_of_sequences(recipes, features):
    ids = np.int32([[0, 0, 1, 1], [0, 0, 0, 1]])
    x = np.random.default_rng(0).random(ids.shape + features) < 0.7
    expected = [
        np.concatenate([part.cumsum(0) for part in np.split(sequence, [start])])
        for sequence, start in zip(x, (2, 3), strict=True)
    ]
    np.testing.assert_array_equal(jax.jit(recipes["running_sum"])(x, ids), expected)


def test_positions(recipes):
    ids, starts = sequences(np.random.default_rng(0), 5000, 300)
    expected = np.concatenate([np.arange(len(part)) for part in np.split(ids, starts)])
    np.testing.assert_array_equal(recipes["positions"](ids, 300), expected)
    batch = np.int32([[0, 0, 1, 1], [0, 0, 0, -1]])
    assert recipes["positions"](batch, 2).tolist() == [[0, 1, 0, 1], [0, 1, 2, 0]]


def test_lexsort(recipes):
    rng = np.random.default_rng(0)
    floats = rng.choice(np.float32([np.nan, -np.inf, -0.0, 0.0, 1.5]), 5000)
    keys = [rng.integers(-9, 9, 5000, np.int32), floats, rng.random(5000) < 0.5]
    np.testing.assert_array_equal(jax.jit(recipes["lexsort"])(keys), np.lexsort(keys))


def test_histograms(recipes):
    rng = np.random.default_rng(0)
    gradients, bins = rng.random(5000, np.float32), rng.integers(0, 60, (7, 5000), np.uint8)
    expected = [np.bincount(ids, gradients, 64) for ids in bins]
    np.testing.assert_allclose(recipes["histograms"](gradients, bins, 64), expected, rtol=1e-5)


@pytest.mark.always
@pytest.mark.parametrize(("dtype", "top"), [("float32", 3e38), ("int32", 2e9), ("uint8", 255)])
def test_medians_do_not_overflow(recipes, dtype, top):
    rng = np.random.default_rng(0)
    x, ids = rng.uniform(top / 2, top, 5000).astype(dtype), rng.integers(-1, 40, 5000, np.int32)
    expected = [np.median(np.float64(x[ids == segment])) for segment in range(40)] + [np.nan]
    np.testing.assert_allclose(recipes["medians"](x, ids, 41), expected, rtol=1e-6)
