import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from graphs import SEGMENTS, assert_equal, messages, random_graph, with_trailing_axes
from oracle import assert_same

import jax_segops as so


@pytest.mark.parametrize(
    "dtype", [np.float32, np.float64, np.float16, jnp.bfloat16, np.int8, np.bool_]
)
@pytest.mark.parametrize(
    ("features", "heads"),
    [((), ()), ((19,), ()), ((3, 8), (3,)), ((21,), (21,)), ((2, 1300), (2,))],
)
def test_the_rounded_products_are_compared(features, heads, dtype, implementation, x64):
    rng, graph = np.random.default_rng(0), random_graph(features, heads, dtype)
    if oracle.is_float(dtype):
        # These lie so close together that many products tie once they are rounded.
        x, w = (
            np.sign(x) * (1.5 + rng.integers(0, 8, x.shape) * jnp.finfo(dtype).eps)
            for x in graph[:2]
        )
        graph = graph._replace(nodes=x.astype(dtype), weights=w.astype(dtype))
    x, w, senders, receivers = graph
    options = {"take": senders, "weights": w, "implementation": implementation}
    for smallest, function in enumerate([so.segment_max, so.segment_min]):
        expected = oracle.segment_extreme(*messages(graph), SEGMENTS, smallest=smallest)
        assert_same(function(x, receivers, SEGMENTS, return_index=True, **options), expected)
        assert_same(function(x, receivers, SEGMENTS, **options), expected[0])


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
def test_the_kernel_rounds_products_as_numpy_does(dtype, instruction_set):
    rng = np.random.default_rng(0)
    x, w = (inputs.values(rng, (3000, 32), dtype) for _ in range(2))
    found = so.segment_max(x, np.arange(len(x)), weights=w, implementation="native")
    with np.errstate(all="ignore"):
        expected = x * w
        # Subnormals may be flushed, and the docs leave their products unspecified.
        smallest = float(jnp.finfo(dtype).smallest_normal)
        keep = ~np.any([abs(np.float64(y)) < smallest for y in (x, w, expected)], 0)
    assert_equal(np.asarray(found)[keep], expected[keep])


def test_a_product_that_is_nan_wins_or_is_skipped(implementation):
    x, w = np.tile(np.float32([[1, 2], [np.inf, 3]]), 8), np.float32([1, 0])
    options = {"weights": w, "lengths": np.int32([2]), "implementation": implementation}
    assert so.segment_argmax(x, **options).tolist() == [[1, 0] * 8]
    assert so.segment_argmax(x, skip_nan=True, **options).tolist() == [[0, 0] * 8]


@pytest.mark.parametrize(("features", "heads"), [((), ()), ((3, 5), (3,)), ((19,), (19,))])
@pytest.mark.parametrize("has_take", [False, True])
def test_derivatives_are_those_of_the_built_products(features, heads, has_take, implementation):
    x, w, senders, receivers = random_graph(features, heads, nodes=40, edges=40)
    senders = senders.clip(0, 39) if has_take else None
    options = {"fill_value": 0, "implementation": implementation}

    def ours(x, w):
        return so.segment_max(x, receivers, SEGMENTS, take=senders, weights=w, **options)

    def built(x, w):
        rows = (x[senders] if has_take else x) * with_trailing_axes(w, x.ndim)
        return so.segment_max(rows, receivers, SEGMENTS, **options)

    def derivatives(f):
        gradient = jax.grad(lambda x, w: (f(x, w) ** 2).sum(), (0, 1))
        return jax.jit(lambda x, w: jax.jvp(gradient, (x, w), (x[::-1], w[::-1])))(x, w)

    assert_equal(derivatives(ours), derivatives(built))
