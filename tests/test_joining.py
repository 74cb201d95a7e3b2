"""Tiny entries of a batch are joined into one problem, which changes no result."""

import functools

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jax_segops as so

pytestmark = pytest.mark.cpu_kernels

ROWS, SEGMENTS = 7, 3
# Each function, and the optional arrays that it takes besides `where`.
FUNCTIONS = {
    "argmin": (so.segment_argmin, ["take", "weights"]),
    "max": (functools.partial(so.segment_max, fill_value=0), ["take", "weights"]),
    "mean": (so.segment_mean, ["take", "weights"]),
    "var": (so.segment_var, ["take"]),
    "softmax": (so.segment_softmax, []),
    "top 1": (functools.partial(so.segment_top_k, k=1, fill_value=0), ["take"]),
    "top 2": (functools.partial(so.segment_top_k, k=2, fill_value=0), ["take"]),
    "rank": (so.segment_rank, []),
}


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def assert_joining_changes_nothing(function, arrays):
    @functools.partial(jax.jit, static_argnums=1)
    def both_ways(arrays, how):
        def run(floats):
            return jax.tree.leaves(function(**arrays | floats, implementation=how))

        floats = {name: x for name, x in arrays.items() if x.dtype == np.float32}
        results = run(floats)
        if results[0].dtype != np.float32:
            return results
        return results, jax.grad(lambda floats: jnp.sin(run(floats)[0]).sum())(floats)

    assert any("joined" in each.reason for each in so.explain(both_ways, arrays, "native"))
    close = functools.partial(np.testing.assert_allclose, atol=2e-4, rtol=1e-4, strict=True)
    jax.tree.map(close, both_ways(arrays, "native"), both_ways(arrays, "xla"))


@pytest.mark.parametrize("batch", [(600,), (331,), (70, 6)], ids=["parts", "prime", "nested"])
@pytest.mark.parametrize("by", ["segment_ids", "offsets", "lengths"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_segments(name, by, batch):
    """Any array may be shared. Ids, offsets, lengths and `take` reach past their own entry."""
    rng = np.random.default_rng([*map(ord, name + by), *batch])
    (function, optional), features = FUNCTIONS[name], (2,) * rng.integers(2)
    makers = {
        "data": lambda shape: inputs.whole_numbers(rng, (*shape, ROWS, *features)),
        "segment_ids": lambda shape: inputs.ids(rng, (*shape, ROWS), SEGMENTS),
        "offsets": lambda shape: rng.integers(-1, ROWS + 3, (*shape, SEGMENTS + 1), np.int32),
        "lengths": lambda shape: rng.integers(-1, 5, (*shape, SEGMENTS), np.int32),
        "where": lambda shape: rng.random((*shape, ROWS)) < 0.8,
        "take": lambda shape: inputs.ids(rng, (*shape, ROWS), ROWS),
        "weights": lambda shape: inputs.whole_numbers(rng, (*shape, ROWS)),
    }
    names = ["data", by, *(n for n in ["where", *optional] if rng.random() < 0.5)]
    own = str(rng.choice(names[1:]))
    mapped = {
        n for n in names if n in (own, "data" if batch == (331,) else by) or rng.random() < 0.4
    }
    arrays = {n: makers[n](batch if n in mapped else ()) for n in names}

    def over_the_batch(implementation, **arrays):
        run = lambda x: function(**x, num_segments=SEGMENTS, implementation=implementation)  # noqa: E731
        for _ in batch:
            run = jax.vmap(run, [{n: 0 if n in mapped else None for n in names}])
        return run(arrays)

    assert_joining_changes_nothing(over_the_batch, arrays)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_whole_axes(axis):
    data = inputs.whole_numbers(np.random.default_rng(0), (6, 9, 35))

    def function(data, implementation):
        options = {"where": data != 1, "fill_value": 0, "implementation": implementation}
        return so.top_k(data, 7, axis=axis, **options)

    assert_joining_changes_nothing(function, {"data": data})


@pytest.mark.parametrize("entries", [30_000, 30_011])
@pytest.mark.parametrize("function", [so.segment_sum, so.segment_argmax])
def test_what_the_entries_share_is_not_copied_for_each(function, entries):
    data, ids = np.ones((32, 8), np.float32), jax.ShapeDtypeStruct((entries, 32), np.int32)
    compiled = jax.jit(jax.vmap(lambda ids: function(data, ids, 2))).lower(ids).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < entries * data.nbytes / 2
