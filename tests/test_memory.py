"""Temporary memory is linear in input plus output, and an array that a batch shares counts once.

Nearly all of these tests only compile.
"""

import functools
import gc
import math
import random
from typing import NamedTuple

import jax
import numpy as np
import pytest

import jax_segops as so

pytestmark = pytest.mark.cpu_kernels

ENTRIES, ROWS, WIDTH = 64, 8192, 256
FLOATS = ("data", "weights", "queries")
# The optional arrays that each function takes, besides `where`.
OPTIONS = {
    "segment_sum": ("take", "weights"),
    "segment_mean": ("take", "weights"),
    "segment_max": ("take", "weights"),
    "segment_var": ("take",),
    "segment_dot": ("take",),
    "segment_softmax": (),
}


class Call(NamedTuple):
    function: str
    segments: int
    # Those of one entry.
    shapes: dict
    mapped: tuple
    # The arguments whose gradients it asks for.
    varied: tuple


def draw(seed):
    rng = random.Random(seed)
    function = rng.choice([*OPTIONS, "segment_sum", "segment_mean", "segment_var", "segment_dot"])
    segments, options = (
        rng.choice([8, ROWS]) if function == "segment_dot" else rng.choice([8, 8, 8, ROWS]),
        [n for n in OPTIONS[function] if rng.random() < 0.7],
    )
    grouping = rng.choice(["segment_ids", "segment_ids", "lengths"])
    nodes = rng.choice([8, 4 * ROWS]) if "take" in options else ROWS
    is_single = grouping == "segment_ids" and "take" not in options and rng.random() < 0.3
    shapes = {
        "data": (1 if is_single else nodes, WIDTH),
        grouping: (segments if grouping == "lengths" else ROWS,),
    }
    possible = {"take": (ROWS,), "weights": rng.choice([(ROWS,), (ROWS, WIDTH), (1, WIDTH)])}
    shapes |= {name: possible[name] for name in options}
    shapes |= {"where": (ROWS,)} if rng.random() < 0.3 else {}
    shapes |= {"queries": (segments, WIDTH)} if function == "segment_dot" else {}
    # A large mapped array would raise the bound so far that a copy could hide under it.
    mapped = tuple(
        n for n, shape in shapes.items() if rng.random() < 0.5 and math.prod(shape) <= ROWS
    )
    varied = tuple(name for name in shapes if name in FLOATS and rng.random() < 0.7)
    return Call(function, segments, shapes, mapped, varied)


def is_exempt(call):
    """The calls that copy weights along an axis that shares them, as docs/semantics.md allows."""
    weights = call.shapes.get("weights")
    shares_wide_weights = weights == (ROWS, WIDTH) and "weights" not in call.mapped
    return (call.function == "segment_max" and weights == (1, WIDTH)) or (
        shares_wide_weights and bool(call.varied) and bool(set(call.mapped) - set(FLOATS))
    )


def bytes_of(call):
    """The temporaries, and the inputs plus the outputs."""
    static = {} if call.function == "segment_dot" else {"num_segments": call.segments}
    function = functools.partial(getattr(so, call.function), **static)

    def forward(varied, others):
        arrays = varied | others
        axes = {name: 0 if name in call.mapped else None for name in arrays}
        return (
            jax.vmap(lambda x: function(**x), [axes])(arrays) if call.mapped else function(**arrays)
        )

    def both_ways(varied, others):
        result, pull_back = jax.vjp(lambda x: forward(x, others), varied)
        return result, pull_back(result)

    def type_of(name):
        dtype = np.float32 if name in FLOATS else np.bool_ if name == "where" else np.int32
        return jax.ShapeDtypeStruct((ENTRIES,) * (name in call.mapped) + call.shapes[name], dtype)

    varied = {name: type_of(name) for name in call.varied}
    others = {name: type_of(name) for name in call.shapes if name not in varied}
    with jax.default_device(jax.devices("cpu")[0]):
        memory = jax.jit(both_ways).lower(varied, others).compile().memory_analysis()
    return memory.temp_size_in_bytes, memory.argument_size_in_bytes + memory.output_size_in_bytes


def is_linear(call):
    """Each entry may also keep a few numbers for each row, which is far less than the row."""
    temporaries, given = bytes_of(call)
    return temporaries <= 8 * given + 64 * ROWS * (ENTRIES if call.mapped else 1)


@pytest.mark.parametrize("seed", range(4))
def test_random_calls(seed):
    calls = [draw(seed) for seed in range(12 * seed, 12 * seed + 12)]
    assert [call for call in calls if not is_exempt(call) and not is_linear(call)] == []


def temporaries_of(function, types, implementation):
    """Also returns the bytes of the inputs and outputs."""
    call = jax.jit(functools.partial(function, implementation=implementation))
    with jax.default_device(jax.devices("cpu")[0]):
        memory = call.lower(**types).compile().memory_analysis()
    return memory.temp_size_in_bytes, memory.argument_size_in_bytes + memory.output_size_in_bytes


def assert_the_default_is_lean(function, types):
    ours, given = temporaries_of(function, types, None)
    if ours > 8 * given:
        assert ours <= 2 * min(temporaries_of(function, types, how)[0] for how in ("native", "xla"))


def check_a_batch_that_shares_its_data(name, dtype, rows, width, mapped):
    def run(data, implementation, **arrays):
        def entry(x, own):
            options = {"num_segments": 2, "implementation": implementation}
            return getattr(so, name)(x, **arrays | {mapped: own}, **options)

        def forward(x):
            return jax.vmap(entry, (None, 0))(x, arrays[mapped])

        if dtype == "int32":
            return forward(data)
        result, pull_back = jax.vjp(forward, data)
        return result, pull_back(result)

    own = {"segment_ids": "int32", "where": "bool", "weights": dtype}[mapped]
    types = {
        "data": jax.ShapeDtypeStruct((rows, width), dtype),
        "segment_ids": jax.ShapeDtypeStruct((rows,), "int32"),
        mapped: jax.ShapeDtypeStruct((2000, rows), own),
    }
    assert_the_default_is_lean(run, types)


@pytest.mark.parametrize("mapped", ["segment_ids", "where", "weights"])
@pytest.mark.parametrize(("rows", "width"), [(60, 24), (1000, 512), (5000, 31)])
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "int32"])
@pytest.mark.parametrize("name", ["segment_sum", "segment_mean", "segment_max"])
def test_the_default_does_not_copy_shared_data(name, dtype, rows, width, mapped, x64):
    check_a_batch_that_shares_its_data(name, dtype, rows, width, mapped)


@pytest.mark.always
@pytest.mark.parametrize(
    "case",
    [
        ("segment_mean", "float32", 1000, 512, "segment_ids"),
        ("segment_var", "float32", 1000, 512, "where"),
        ("segment_sum", "float64", 5000, 31, "weights"),
        ("segment_max", "int32", 1000, 24, "segment_ids"),
    ],
    ids=str,
)
def test_a_permutation_test_does_not_copy_its_data(case, x64):
    check_a_batch_that_shares_its_data(*case)


@pytest.mark.always
@pytest.mark.parametrize("name", ["segment_sum", "segment_dot"])
def test_a_mask_for_each_head_does_not_build_the_rows_taken(name, x64):
    nodes = jax.ShapeDtypeStruct((1000, 8, 64), "float64")
    edges = jax.ShapeDtypeStruct((200_000,), "int32")
    types = {"data": nodes, "segment_ids": edges, "take": edges}
    types |= {"where": jax.ShapeDtypeStruct((200_000, 8), "bool")}
    if name == "segment_dot":
        assert_the_default_is_lean(so.segment_dot, types | {"queries": nodes})
    else:
        assert_the_default_is_lean(functools.partial(so.segment_sum, num_segments=1000), types)


@pytest.mark.always
@pytest.mark.parametrize("dtype", ["int8", "uint32", "complex64"])
def test_other_types_do_not_copy_shared_data_either(dtype):
    rng = np.random.default_rng(0)
    data = rng.integers(-(2**31), 2**31, (200, 64)).astype(dtype)
    labels = rng.integers(0, 2, (300, 200), np.int32)
    with jax.default_device(jax.devices("cpu")[0]):
        sums = jax.jit(jax.vmap(lambda ids: so.segment_sum(data, ids, 2))).lower(labels).compile()
    assert sums.memory_analysis().temp_size_in_bytes < len(labels) * data.size / 4
    expected = [data[labels[-1] == s].sum(0, dtype) for s in (0, 1)]
    np.testing.assert_allclose(
        sums(labels)[-1], expected, atol=1e6 * (dtype == "complex64"), rtol=0
    )


@pytest.mark.always
@pytest.mark.parametrize("wide", ["segment_ids", "where"])
def test_a_maximum_does_not_repeat_its_data_for_each_feature(wide):
    types = {"segment_ids": jax.ShapeDtypeStruct((10**5,), "int32")}
    types[wide] = jax.ShapeDtypeStruct((10**5, 100), "bool" if wide == "where" else "int32")
    types["data"] = jax.ShapeDtypeStruct((10**5, 1, 64), "float32")
    temporaries, given = temporaries_of(
        functools.partial(so.segment_argmax, num_segments=256), types, None
    )
    assert temporaries <= 8 * given


@pytest.mark.always
def test_an_eager_call_keeps_no_array_alive():
    def call_all(rows):
        x = jax.numpy.arange(rows) % 7
        so.unique(x, return_inverse=True), so.nonzero(x), so.compress(x, x), so.segment_sum(x, x)

    gc.collect()
    before = sum(x.nbytes for x in jax.live_arrays())
    call_all(12_345)
    gc.collect()
    assert sum(x.nbytes for x in jax.live_arrays()) <= before


SUBGRAPHS = {"data": (100_000, WIDTH), "segment_ids": (ROWS,), "take": (ROWS,)}
ONE_GRAPH = {**SUBGRAPHS, "data": (8, 32, 2), "weights": (ROWS, 32)}


@pytest.mark.always
@pytest.mark.parametrize(
    "call",
    [
        Call("segment_sum", 10, SUBGRAPHS, ("take",), ("data",)),
        Call("segment_var", 10, SUBGRAPHS, ("take",), ()),
        Call("segment_dot", 10, SUBGRAPHS | {"queries": (10, WIDTH)}, ("take",), ("data",)),
        Call(
            "segment_sum",
            10,
            SUBGRAPHS | {"data": (8, WIDTH), "weights": (1, WIDTH)},
            (),
            ("data", "weights"),
        ),
        Call("segment_sum", 10, ONE_GRAPH, ("data",), ("weights",)),
    ],
    ids=["sum", "variance", "dot", "one row of weights", "shared weights"],
)
def test_training_jobs(call):
    assert is_linear(call)


@pytest.mark.always
@pytest.mark.parametrize(
    ("function", "rows", "width"), [(so.segment_max, 32, 32), (so.segment_sum, 256, 1)]
)
def test_very_many_tiny_entries_do_not_build_the_rows_that_they_take(function, rows, width):
    def pool(data, weights, ids):
        return jax.vmap(lambda x: function(x, ids, 1, take=ids, weights=weights))(data)

    data = jax.ShapeDtypeStruct((100_000, 2, width), np.float32)
    weights, ids = np.ones(rows, np.float32), np.zeros(rows, np.int32)
    with jax.default_device(jax.devices("cpu")[0]):
        memory = jax.jit(pool).lower(data, weights, ids).compile().memory_analysis()
    assert memory.temp_size_in_bytes <= 2 * memory.argument_size_in_bytes


@pytest.mark.always
@pytest.mark.parametrize("outer", [jax.grad, lambda f: lambda x: jax.jvp(f, (x,), (x,))[1]])
def test_second_derivatives_of_a_variance_do_not_copy_shared_data(outer):
    def second_derivative(data, ids, samples, pool):
        def loss(x):
            return (jax.vmap(lambda take: pool(x, ids, take))(samples) ** 2).sum()

        return outer(lambda x: (jax.grad(loss)(x) ** 2).sum())(data)

    ours, built = (
        jax.jit(functools.partial(second_derivative, pool=pool))
        for pool in (
            lambda x, ids, take: so.segment_var(x, ids, 3, take=take),
            lambda x, ids, take: so.segment_var(x[take], ids, 3),
        )
    )
    rng = np.random.default_rng(0)
    data, ids = rng.standard_normal((2000, 16), np.float32), rng.integers(0, 3, 20, np.int32)
    arguments = data, ids, rng.integers(0, 100, (64, 20), np.int32)
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = ours.lower(*arguments).compile()
        expected = built(*arguments)
        np.testing.assert_allclose(compiled(*arguments), expected, atol=1e-4 * abs(expected).max())
    assert compiled.memory_analysis().temp_size_in_bytes < 16 * data.nbytes
