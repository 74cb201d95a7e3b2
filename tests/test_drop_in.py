"""Whatever JAX's namesakes take or do works here too."""

import contextlib
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from jax import export
from oracle import assert_same

import jax_segops as so

SEGMENT_FUNCTIONS = [so.segment_argmax, so.segment_argmin, so.segment_max, so.segment_min]
IDS = np.int32([0, 0, 2])


class Wrapped:
    """As Flax's `nnx.Param`."""

    def __init__(self, value):
        self.value = jnp.asarray(value)

    def __jax_array__(self):
        return self.value


@pytest.mark.parametrize("function", SEGMENT_FUNCTIONS)
def test_the_positional_arguments_are_those_of_jax_ops(function):
    def positional(f):
        parameters = inspect.signature(f).parameters.values()
        return [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]

    assert positional(function) == positional(jax.ops.segment_max)
    arguments = jnp.array([1, 2, 3]), jnp.array([0, 0, 7]), 2
    for bucket_size in (None, 2):
        result = function(*arguments, False, False, bucket_size, "clip")
        assert_same(result, function(*arguments, mode="clip"))


@pytest.mark.parametrize("function", SEGMENT_FUNCTIONS)
def test_segments_take_objects_with_jax_array(function, implementation):
    def call(wrap):
        arrays = wrap([1.0, 5.0, 2.0]), wrap(IDS)
        options = {"where": wrap([True, False, True]), "fill_value": wrap(7)}
        return function(*arrays, implementation=implementation, **options)

    assert_same(call(Wrapped), call(jnp.asarray))


@pytest.mark.parametrize("function", [so.nonzero, so.flatnonzero, so.argwhere])
def test_searches_take_objects_with_jax_array(function, implementation):
    def call(wrap):
        a, options = wrap([0, 4, 0]), {"implementation": implementation}
        return (
            function(a, **options),
            function(a, size=2, fill_value=wrap(0.5), **options),
            function(a, size=2, fill_value=(wrap(-1),), **options),
            so.compress(a, a, size=2, fill_value=wrap(3), **options),
        )

    assert_same(call(Wrapped), call(jnp.asarray))


@pytest.mark.parametrize("name", ["segment_max", "segment_min"])
@pytest.mark.parametrize(
    ("data", "ids"),
    [
        (1.0, IDS),
        (np.float32(2), 1),
        (2.0, IDS[:, None]),
        (np.float32([3]), IDS),
        (np.float32([[3, 4]]), IDS),
        (np.float32([[3, 4]]), IDS[:0]),
    ],
)
def test_data_is_broadcast_over_the_ids(name, data, ids, implementation):
    def both_ways(f, **options):
        values, pull_back = jax.vjp(lambda x: f(x, ids, 3, **options), data)
        return values, pull_back(jnp.ones_like(values))

    ours = both_ways(getattr(so, name), implementation=implementation)
    assert_same(ours, both_ways(getattr(jax.ops, name)))


def test_indices_of_broadcast_data_count_the_ids(implementation):
    options = {"where": IDS < 2, "implementation": implementation}
    assert so.segment_argmax(1.0, IDS[::-1], 3, **options).tolist() == [1, 3, 0]
    assert (
        so.segment_argmin(jnp.ones((2, 1)), IDS, 3, axis=1, **options).tolist() == [[0, 3, 3]] * 2
    )


@pytest.mark.parametrize(
    ("axis", "shape"), [(1, (2, 9)), (-3, (1, 9)), (0, (2, 9)), (2, (2, 1, 3))]
)
def test_ids_and_masks_of_a_lower_rank_get_axes_at_the_end(axis, shape, implementation):
    rng = np.random.default_rng(0)
    data, ids = rng.random((2, 9, 3, 2), np.float32), rng.integers(0, 3, shape, np.int32)
    where, full = rng.random(shape) < 0.8, shape + (1,) * (4 - len(shape))
    result = so.segment_argmax(data, ids, 3, axis=axis, where=where, implementation=implementation)
    expected = oracle.segment_arg(data, ids.reshape(full), 3, axis=axis, where=where.reshape(full))
    assert_same(result, expected)


CONTEXTS = {
    "eager": lambda f: f,
    "jit": jax.jit,
    "disable_jit": jax.disable_jit(),
    "vmap": lambda f: lambda x: jax.vmap(f)(np.asarray(x)[None]),
    "vjp": lambda f: lambda x: jax.vjp(f, x)[0],
}


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize(
    ("check", "special"), [(jax.debug_nans, np.nan), (jax.debug_infs, np.inf)], ids=["nan", "inf"]
)
def test_debug_checks_raise_for_results_alone(check, special, context, implementation):
    data, ids = np.float32([1, special]), np.int32([0, 0])
    options = {"implementation": implementation}
    calls = {
        lambda x: so.segment_max(x, ids, 1, **options): True,
        lambda x: so.segment_min(x, ids, 2, where=ids > 0, **options): special == np.inf,
        lambda x: so.segment_min(x, ids, 2, skip_nan=True, fill_value=special, **options): True,
        lambda x: so.segment_min(x, ids, 1, skip_nan=True, fill_value=special, **options): False,
        lambda x: so.segment_min(x, ids, 2, skip_nan=True, fill_value=0, **options): False,
        lambda x: so.segment_argmax(x, ids, 2, **options): False,
        lambda x: so.argwhere(x, size=2, fill_value=special, **options): False,
        lambda x: so.flatnonzero(x, size=3, fill_value=special, **options): True,
        lambda x: so.compress(np.array([1, 0]), x, size=3, **options): False,
        lambda x: so.compress(x, x, size=2, **options): True,
    }
    for call, raises in [*calls.items()] * 2:  # The second time, JAX takes a faster path.
        with check(True), pytest.raises(FloatingPointError) if raises else contextlib.nullcontext():
            jax.block_until_ready(CONTEXTS[context](call)(data))


@pytest.mark.parametrize("name", ["xla", None])
def test_export_with_symbolic_sizes_that_may_be_zero(name):
    def f(data, ids):
        half, options = data.shape[0] // 2, {"implementation": name}

        def pool(x, ids, **more):
            return so.segment_max(x, ids, half, fill_value=0, **options, **more)

        return (
            pool(data, ids, return_index=True),
            pool(data[:half], ids[:half], mode="clip"),
            pool(data[:half, 0], ids[:half]),
            pool(data[:half].T, jnp.tile(ids[:half], (3, 1)), axis=1),
            pool(data[:half].T, jnp.zeros(3, int)),
            jax.grad(lambda x: pool(x, ids).sum())(data),
            jax.jvp(lambda x: pool(x, ids[:half]), (data[:half],), (data[:half],)),
            so.nonzero(data[:half].T, size=half, return_count=True, **options),
            so.compress(ids[:half], data[:half], 0, size=half, **options),
        )

    (rows,) = export.symbolic_shape("rows")
    shapes = jax.ShapeDtypeStruct((rows, 3), np.float32), jax.ShapeDtypeStruct((rows,), np.int32)
    exported = export.export(jax.jit(f))(*shapes)
    for count in (1, 5):
        data = np.arange(3 * count, dtype=np.float32).reshape(count, 3) % 4
        arguments = data, np.arange(count, dtype=np.int32) % 3
        assert_same(exported.call(*arguments), jax.jit(f)(*arguments))
