import functools

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from jax import export, lax
from jax.experimental import checkify
from oracle import assert_same

import jax_segops as so

DATA, IDS = np.float32([0, 3, 0, 5, 5, 0]), np.int32([0, 0, 9, 2, 2, -1])
EXPECTED = (
    np.int32([1, 6, 3]),
    np.float32([0, np.inf, 5]),
    np.int32([1, 3, 4]),
    np.float32([3, 5, 5, 0]),
    np.int32([[1], [6], [3]]),
    np.int32([1, 0, 2**31 - 1, 0, 1, 2**31 - 1]),
    np.float32([4.5, 0, 25]),
    np.float32([0.5, 0.5, 0, 0.5, 0.5, 0]),
    np.float32([5, 5, 3]),
    np.float32([0, 9, 0, 25, 25, 0]),
    np.float32([1.5, 0, 0]),
    np.float32([3000, -np.inf, -np.inf]),
    np.float32([-3000, 0, -np.inf, -np.inf, -np.inf, -np.inf]),
    np.int32([3, 4, 1, 0, 2, 5]),
    np.float32([0, 0, 0, 3, 5, 5]),
    np.int32([1, 1, 3, 2, 2, 0]),
)


def everything(data, ids, implementation):
    return (
        so.segment_argmax(data, ids, 3, implementation=implementation),
        so.segment_min(data, ids, 3, implementation=implementation),
        so.flatnonzero(data, size=3, implementation=implementation),
        so.compress(data, data, size=4, implementation=implementation),
        so.segment_top_k(data, ids, 3, k=1, implementation=implementation)[1],
        so.segment_rank(data, ids, 3, implementation=implementation),
        so.segment_mean(data, ids, 3, weights=data, implementation=implementation),
        so.segment_softmax(0 * data, ids, 3, implementation=implementation),
        so.top_k(data, 3, implementation=implementation)[0],
        so.segment_dot(data[1:4, None], data[:, None], ids, implementation=implementation),
        so.segment_std(data, ids, 3, implementation=implementation),
        so.segment_logsumexp(1000 * data, ids, 3, where=ids == 0, implementation=implementation),
        so.segment_log_softmax(1000 * data, ids, 1, implementation=implementation),
        so.argsort(data, descending=True, implementation=implementation),
        so.sort(data, implementation=implementation),
        so.unique(ids, return_inverse=True, size=3, implementation=implementation)[1],
    )


def in_scan(f):
    def run(*args):
        _, stacked = lax.scan(lambda _, xs: (None, f(*xs)), None, [x[None] for x in args])
        return jax.tree.map(lambda x: x[0], stacked)

    return run


def in_cond(f):
    return lambda x, ids: lax.cond(x[1] > 0, f, lambda x, ids: f(-x, ids), x, ids)


def checked(f):
    def run(*args):
        error, result = checkify.checkify(f, checkify.index_checks | checkify.div_checks)(*args)
        error.throw()
        return result

    return run


@pytest.mark.parametrize(
    "transform", [jax.jit, jax.checkpoint, jax.disable_jit(), in_scan, in_cond, checked]
)
def test_transformation(transform, implementation):
    f = functools.partial(everything, implementation=implementation)
    assert_same(transform(f)(DATA, IDS), EXPECTED)


def test_indices_are_int64_under_x64(implementation, x64):
    results = everything(DATA, IDS, implementation)
    assert [x.dtype for x in results] == [
        {"i": np.int64, "f": np.float32}[x.dtype.kind] for x in EXPECTED
    ]


def test_x64_enabled_only_while_tracing(implementation):
    @jax.jit
    def f():
        with jax.enable_x64(True):
            data, ids = jnp.array([1, 2, 3], np.float64), jnp.array([0, 2**32, 1], np.int64)
            gradient = jax.grad(
                lambda x: so.segment_max(x, ids, 2, implementation=implementation).sum()
            )
            return gradient(data), so.flatnonzero(ids, size=2, implementation=implementation)

    assert_same(f(), (np.float64([1, 0, 1]), np.int64([1, 2])))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize(
    ("call", "kernels"),
    [
        (lambda x, ids: so.segment_argmax(x, ids, 3), ["argmax"]),
        (lambda x, ids: so.segment_min(x, ids, 3), ["min"]),
        (lambda x, ids: so.flatnonzero(x, size=3), ["nonzero"]),
        (lambda x, ids: so.compress(x, x, size=4), ["nonzero"]),
        (lambda x, ids: so.segment_top_k(x, ids, 3, k=2), ["top-k"]),
        (lambda x, ids: so.top_k(x, 3), ["top-k"]),
        (lambda x, ids: so.segment_rank(x, ids, 3), ["rank"]),
        (lambda x, ids: so.segment_sum(x, ids, 3), ["sum"]),
        (
            lambda x, ids: so.segment_softmax(jnp.stack([x, x], 1), ids, 3),
            ["max", "exponentials", "sum", "spread"],
        ),
        pytest.param(lambda x, ids: so.sort(ids), ["sort"], marks=pytest.mark.always),
    ],
)
def test_the_default_uses_the_kernels(call, kernels):
    with jax.default_device(jax.devices("cpu")[0]):
        found = so.explain(call, np.tile(DATA, 10_000), np.tile(IDS, 10_000))
    assert [each.operation for each in found if each.uses_kernel] == kernels


def test_a_repeated_eager_call_compiles_nothing(implementation, caplog):
    def call(fill):
        so.segment_max(DATA, IDS, 3, fill_value=fill, implementation=implementation)
        so.nonzero(DATA, size=2, fill_value=fill, implementation=implementation)

    with jax.log_compiles():
        call(1)
        assert caplog.records
        caplog.clear()
        call(2)
    assert not caplog.records


@pytest.mark.parametrize("name", ["xla", None])
def test_export_for_tpu(name):
    platforms = ["tpu"] if name is None else ["tpu", "cuda", "cpu"]
    f = jax.jit(functools.partial(everything, implementation=name))
    exported = export.export(f, platforms=platforms)(DATA, IDS)
    assert "jax_segops_" not in exported.mlir_module()
    if name == "xla":
        assert_same(exported.call(DATA, IDS), EXPECTED)


@pytest.mark.parametrize("name", ["xla", None])
def test_export_with_symbolic_sizes(name):
    def f(data, ids, like):
        k = like.shape[0]
        return (
            so.segment_max(data, ids, k, return_index=True, implementation=name),
            so.nonzero(data, size=k, return_count=True, implementation=name),
            jax.grad(lambda x: so.segment_max(x, ids, k, fill_value=0, implementation=name).sum())(
                data
            ),
        )

    n, width, k = export.symbolic_shape("n, width, k")
    shapes = [((n, width), np.float32), ((n,), np.int32), ((k,), np.int32)]
    exported = export.export(jax.jit(f))(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    data = np.stack([DATA, -DATA], 1)
    pooled, found, gradient = exported.call(data, IDS, jnp.zeros(3, int))
    assert_same(pooled, oracle.segment_extreme(data, IDS, 3))
    assert_same(found, oracle.nonzero(data, 3))
    assert gradient.T.tolist() == [[0, 1, 0, 1, 0, 0], [1, 0, 0, 1, 0, 0]]


@pytest.mark.parametrize("dtype", [pytest.param("float32", marks=pytest.mark.always), "float64"])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp", "std"])
def test_second_derivatives_inside_a_scan(name, dtype, x64):
    """There JAX drops custom derivative rules. The last three rows take no part."""
    x, ids = (
        jnp.array([1, 2, 4, -3, 0.5, np.nan, 999, 1], dtype),
        np.int32([0, 0, 0, 2, 2, 9, 9, -1]),
    )

    def loss(x):
        y = getattr(so, f"segment_{name}")(x, ids, 3)
        return jnp.sin(jnp.where(jnp.isfinite(y), y, 0)).sum()

    looped = jax.jit(jax.hessian(lambda x: lax.map(loss, x[None])[0]))(x)
    assert abs(looped).max() > 0.01
    np.testing.assert_allclose(looped, jax.jit(jax.hessian(loss))(x), atol=1e-5)
