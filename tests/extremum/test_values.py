"""Values without an index: the same bits, for less work."""

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from jax import lax
from oracle import assert_same

import jax_segops as so

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", inputs.DTYPES, ids=str)
def test_the_winners_bits(dtype, implementation):
    data, ids = inputs.values(RNG, (3000, 5), dtype), inputs.ids(RNG, 3000, 900)
    where, options = RNG.random(data.shape) < 0.8, {"implementation": implementation}

    @jax.jit
    def reduce(x):
        return (
            so.segment_max(x, ids, 900, **options),
            so.segment_min(x, ids, 900, where=where, skip_nan=True, fill_value=1, **options),
        )

    with jax.enable_x64(dtype.itemsize == 8):
        lowest = oracle.segment_arg(data, ids, 900, smallest=True, where=where, skip_nan=True)
        expected = oracle.segment_extreme(data, ids, 900)[0], oracle.segment_values(data, lowest, 1)
        assert_same(reduce(data), expected)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32])
def test_each_awkward_float_on_its_own(dtype, implementation):
    """Plain JAX checks for these, and one of them must not hide a missed check for another."""
    tiny, ids = jnp.finfo(dtype).smallest_subnormal, np.arange(20_000) // 2
    nans = (np.array([np.nan, -np.nan], dtype).view(f"u{np.dtype(dtype).itemsize}") + 1).view(dtype)
    reduce = jax.jit(
        lambda x: so.segment_max(x, ids, 10_001, fill_value=3, implementation=implementation)
    )
    for pair in ([0.0, -0.0], [-0.0, 0.0], [0, tiny], [-tiny, -1], nans, [-np.inf] * 2, [0, -1]):
        data = np.ones(len(ids), dtype)
        data[:2] = pair
        assert_same(
            reduce(data), oracle.segment_values(data, oracle.segment_arg(data, ids, 10_001), 3)
        )


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.float64])
def test_every_pair_of_awkward_floats_in_a_small_problem(dtype):
    segments = 150
    limits, bits = jnp.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    awkward = np.array([0, limits.smallest_subnormal, limits.max, np.inf, np.nan, np.nan], dtype)
    awkward.view(bits)[-1] += 1
    awkward = np.concatenate([awkward, -awkward])
    data, ids = np.stack(np.meshgrid(awkward, awkward)).ravel(), np.tile(np.arange(144), 2)
    with jax.enable_x64(dtype == np.float64):
        for function, smallest in [(so.segment_max, False), (so.segment_min, True)]:
            winners = oracle.segment_arg(data, ids, segments, smallest=smallest)
            found = function(data, ids, segments, fill_value=3, implementation="xla")
            assert_same(found, oracle.segment_values(data, winners, 3))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_rare_nans_in_any_column_of_short_rows(dtype, instruction_set, x64):
    """Float comparisons pass over NaN, and the kernels have to notice that they did."""
    ids, bits = RNG.integers(-1, 401, 1500), f"u{np.dtype(dtype).itemsize}"
    rows = [3, 5, 700, 1499]
    ids[rows] = 7, 7, 7, 8
    nans = (np.full(4, np.nan, dtype).view(bits) + np.array([2, 3, 1, 4], bits)).view(dtype)
    for width in (1, 3, 7, 16):
        for column in range(width):
            data = RNG.normal(size=(1500, width)).astype(dtype)
            data[rows, column], data[ids == 400] = nans, np.nan
            for function, smallest in [(so.segment_max, False), (so.segment_min, True)]:
                winners = oracle.segment_arg(data, ids, 400, smallest=smallest)
                found = function(data, ids, 400, fill_value=3, implementation="native")
                assert_same(found, oracle.segment_values(data, winners, 3))


DATA, IDS = jnp.zeros((20_000, 4)), jnp.zeros(20_000, int)


def pool(x, **options):
    return so.segment_max(x, IDS, 50, **options)


USES = {
    "values": (pool, "values"),
    "index dropped": (lambda x, **o: pool(x, return_index=True, **o)[0], "values"),
    "values dropped": (lambda x, **o: pool(x, return_index=True, **o)[1], "indices"),
    "stop_gradient": (
        jax.grad(lambda x, **o: (x * lax.stop_gradient(pool(x, **o))[:1]).sum()),
        "values",
    ),
    "in scan": (
        lambda x, **o: lax.map(lambda x: pool(x, return_index=True, **o)[0], x[None]),
        "values",
    ),
    "derivative": (lambda x, **o: jax.jvp(lambda x: pool(x, **o), (x,), (x,)), "indices values"),
}


@pytest.mark.parametrize("use", USES)
def test_the_kernel_computes_only_what_is_used(use):
    function, results = USES[use]
    text = jax.jit(lambda x: function(x, implementation="native")).lower(DATA).as_text()
    assert text.count('results = "') == text.count(f'results = "{results}"') == 1


def test_plain_jax_scatters_integers_once():
    text = jax.jit(lambda x: pool(x, implementation="xla")).lower(DATA.astype(int)).as_text()
    assert text.count('"stablehlo.scatter"') == 1


def test_a_fill_for_each_entry_of_a_batch(implementation):
    def reduce(fill):
        options = {"fill_value": fill, "return_index": True, "implementation": implementation}
        return so.segment_max(jnp.array([5.0]), jnp.array([1]), 2, **options)

    values, indices = jax.vmap(reduce)(jnp.array([1.0, 2.0]))
    assert (values.tolist(), indices.tolist()) == ([[1, 5], [2, 5]], [[1, 0]] * 2)
