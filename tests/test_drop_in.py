"""Whatever JAX's namesakes take or do works here too."""

import contextlib
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from oracle import assert_same

import jax_segops as so

SEGMENT_FUNCTIONS = [
    so.segment_argmax,
    so.segment_argmin,
    so.segment_max,
    so.segment_min,
    so.segment_mean,
    so.segment_var,
]

IDS = np.int32([0, 0, 2])
NAMESAKES = {
    name: getattr(module, name)
    for module in (jax.ops, jnp)
    for name in so.__all__
    if hasattr(module, name)
} | {"top_k": jax.lax.top_k}


@pytest.mark.parametrize("name", NAMESAKES)
def test_it_has_the_parameters_of_its_namesake(name):
    def positional(parameters):
        return [p.name for p in parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD]

    ours, theirs = (inspect.signature(f).parameters for f in (getattr(so, name), NAMESAKES[name]))
    # JAX has `out` only to refuse it.
    assert theirs.keys() - {"out"} <= ours.keys()
    assert positional(ours) == positional(theirs)
    for parameter in theirs.keys() & ours.keys():
        assert theirs[parameter].default in (inspect.Parameter.empty, ours[parameter].default)


class Wrapped:
    """As Flax's `nnx.Param`."""

    def __init__(self, value):
        self.value = jnp.asarray(value)

    def __jax_array__(self):
        return self.value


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
        lambda x: so.segment_top_k(x, ids, 1, k=2, **options): True,
        lambda x: so.segment_top_k(x, ids, 1, k=2, where=x < 2, fill_value=0, **options): False,
        lambda x: so.segment_rank(x, ids, 1, **options): False,
        lambda x: so.segment_sum(x, ids, 1, **options): True,
        lambda x: so.segment_mean(x, ids, 2, weights=x, where=x < 2, **options): False,
        lambda x: so.segment_softmax(x, ids, 2, where=x < 2, **options): False,
        lambda x: so.segment_var(x, ids, 2, where=x < 2, **options): False,
        lambda x: so.segment_dot(x[:1, None], data[:, None], ids, where=x < 2, **options): False,
        lambda x: so.segment_logsumexp(x, ids, 1, where=x < 2, **options): False,
        lambda x: so.argwhere(x, size=2, fill_value=special, **options): False,
        lambda x: so.flatnonzero(x, size=3, fill_value=special, **options): True,
        lambda x: so.compress(np.array([1, 0]), x, size=3, **options): False,
        lambda x: so.compress(x, x, size=2, **options): True,
        lambda x: so.argsort(x, **options): False,
        lambda x: so.unique(x, size=1, **options): False,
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
            jax.grad(lambda x: pool(x, ids, take=ids, weights=x[:, 0]).sum())(data),
            jax.grad(
                lambda x: so.segment_mean(
                    x[:half], ids, half, take=ids, weights=x[:, 0], **options
                ).sum()
            )(data),
            so.segment_sum(data[:half], ids[:half], half, **options),
            so.segment_softmax(0 * data, lengths=ids[:half], **options),
            so.segment_logsumexp(data, ids, half, **options),
            so.segment_dot(data[:half], data, ids, take=ids, **options),
            so.segment_var(data[:half], ids, half, take=ids, **options),
            so.top_k(data[:half], 2, axis=0, **options),
            so.segment_rank(data, ids[:, None], half, axis=None, **options),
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


@pytest.mark.always
def test_a_symbolic_bucket_size_is_ignored():
    def f(data):
        options = {"bucket_size": len(IDS) * data.shape[0], "implementation": "xla"}
        functions = so.segment_sum, so.segment_mean, so.segment_max, so.segment_argmin
        return [
            function(data, jnp.zeros(data.shape, int), 1, **options)[0] for function in functions
        ]

    shape = jax.ShapeDtypeStruct(export.symbolic_shape("rows"), np.float32)
    assert export.export(jax.jit(f))(shape).call(np.float32([3, 1])) == [4, 2, 3, 1]
