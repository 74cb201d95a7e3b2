import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from meshes import BOTH, put
from processes import ROOT

import jax_segops as so

pytestmark = pytest.mark.cpu_kernels

NODES = jax.ShapeDtypeStruct((10**4, 64), np.float32)
EDGES = jax.ShapeDtypeStruct((10**5,), np.int32)
WEIGHTS = jax.ShapeDtypeStruct((10**5,), np.float32)


@pytest.fixture(autouse=True)
def on_the_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def layer(h, weights, edges, **options):
    return so.segment_sum(h, edges, len(h), take=edges, weights=weights, **options)


def test_it_names_the_strategy_or_the_reason_and_says_if_rows_are_built():
    assert so.explain(layer, NODES, WEIGHTS, EDGES) == [
        ("sum", True, "grouped rows; the rows are not built")
    ]
    (plain,) = so.explain(layer, NODES, WEIGHTS, edges=EDGES, implementation="xla")
    assert plain == ("sum", False, 'implementation="xla" asks for it; the rows are built')


def test_a_backward_pass_has_entries_of_its_own():
    step = jax.value_and_grad(lambda *args: layer(*args).sum(), (0, 1))
    found = so.explain(step, NODES, WEIGHTS, EDGES)
    assert sorted(each.operation for each in found) == ["dot product", "spread", "sum"]


@pytest.mark.parametrize(
    "wrap", [lambda f: f, jax.jit, jax.checkpoint], ids=["bare", "jit", "remat"]
)
def test_equal_calls_count_each_time_whatever_jax_has_cached(wrap):
    once = wrap(lambda x: so.sort(x))

    @jax.jit
    def thrice(x):
        return jax.lax.map(once, once(once(x))[None])

    x = jnp.arange(5.0)
    thrice(x)
    assert [[each.operation for each in so.explain(thrice, x)] for _ in "12"] == [["sort"] * 3] * 2
    assert thrice(x).tolist() == [x.tolist()]


def test_what_jit_would_drop_or_run_while_tracing_is_left_out():
    def f(x):
        so.argsort(x)
        return x + so.unique(np.array([4, 4, 77])).sum(dtype=np.float32)

    assert so.explain(f, WEIGHTS) == []


def test_a_jitted_function_keeps_its_static_arguments():
    argmax = jax.jit(so.segment_argmax, static_argnums=2)
    assert so.explain(argmax, WEIGHTS, EDGES, 10) == [("argmax", True, "key table")]


def test_a_dtype_is_no_array():
    for dtype in (np.int32, np.dtype("int32"), jnp.int32):
        assert so.explain(so.argsort, WEIGHTS, dtype=dtype) == [
            ("sort", True, "the kernel has one strategy")
        ]


def test_it_looks_inside_a_composite():
    assert len(so.explain(jax.lax.composite(so.sort, "my.sort"), WEIGHTS)) == 1


def test_only_calls_that_build_their_rows_say_so():
    def pool(h, w, edges):
        return so.segment_max(h, edges, 500, take=edges, weights=w).sum()

    assert "rows are built" not in str(so.explain(jax.grad(pool), NODES, WEIGHTS, EDGES))
    variance = so.explain(so.segment_var, EDGES, EDGES, 500, take=EDGES)
    assert "building the rows" in [each.operation for each in variance]


def test_sharded_calls_have_one_entry(mesh):
    x, ids = put(mesh, np.ones(4096, np.float32), BOTH), put(mesh, np.zeros(4096, np.int32), BOTH)
    with jax.default_device(None):
        (found,) = so.explain(functools.partial(so.segment_top_k, k=2), x, ids, 3)
    assert found.uses_kernel == (not (mesh.auto_axes and mesh.explicit_axes))


def test_an_empty_call_has_an_entry_too():
    found = so.explain(so.segment_sum, np.ones(0), np.zeros(0, np.int32), 3)
    assert found == [("sum", False, "the call is empty")]


def test_the_manual_explains_every_operation():
    def everything(x, ids):
        def floats(x):
            functions = so.segment_max, so.segment_min, so.segment_softmax, so.segment_std
            return [f(x, ids, 3) for f in functions], so.segment_dot(x[:3], x, ids), so.sort(x)

        results, pull_back = jax.vjp(floats, x)
        orders = so.segment_argmin(x, ids, 3), so.segment_rank(x, ids, 3), so.top_k(x, 2)
        return pull_back(results), orders, so.nonzero(x, size=2)

    found = so.explain(everything, np.ones((9, 2), np.float32), np.zeros(9, np.int32))
    manual = (ROOT / "docs" / "semantics.md").read_text("utf-8")
    assert {each.operation for each in found if f"`{each.operation}`" not in manual} == set()


def test_it_needs_a_function():
    with pytest.raises(TypeError, match="fun must be a function, got ndarray"):
        so.explain(np.ones(3))


@pytest.mark.always
@pytest.mark.parametrize(("shape", "uses_kernel"), [((300, 4), False), ((20_000,), True)])
def test_few_slots_send_only_single_integers_to_the_kernel(shape, uses_kernel):
    """Only those can be skipped. XLA scatters a few short rows several times as fast."""
    (found,) = so.explain(so.segment_max, np.ones(shape, np.int32), np.ones(shape[0], np.int32), 30)
    assert found.uses_kernel == uses_kernel
