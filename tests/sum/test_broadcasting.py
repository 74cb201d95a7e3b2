"""Dot products, and weights and data that broadcast against each other."""

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batching import looped
from graphs import SEGMENTS, assert_equal, dense_sum, random_graph, with_gradients
from meshes import BOTH, put

import jax_segops as so

# The features of the data, and those of the weights.
PAIRS = [
    ((3, 20), (1, 20)),
    ((1, 20), (3, 1)),
    ((1, 5), (3, 5)),
    ((3, 1), (1, 5)),
    ((1,), (4,)),
    ((3, 2, 4), (1, 2, 1)),
    ((2, 3, 4), (2, 1, 4)),
    ((1, 2), (300, 1)),
]


def dense_dot(queries, nodes, senders, receivers):
    def rows(x, indices):
        return jnp.tensordot(jax.nn.one_hot(indices, len(x), dtype=x.dtype), x, 1)

    return (rows(queries, receivers) * rows(nodes, senders)).sum(-1)


@pytest.mark.parametrize(("features", "heads"), PAIRS, ids=str)
@pytest.mark.parametrize("has_take", [False, True])
def test_a_sum_and_its_gradients(features, heads, has_take, implementation):
    x, w, senders, receivers = random_graph(features, heads, nodes=30, edges=30)

    def ours(x, w):
        options = {"take": senders if has_take else None, "implementation": implementation}
        return so.segment_sum(x, receivers, SEGMENTS, weights=w, **options)

    sources = senders if has_take else np.arange(30, dtype=np.int32)
    assert_equal(with_gradients(ours)(x, w), with_gradients(dense_sum)(x, w, sources, receivers))


@pytest.mark.parametrize("function", [so.segment_mean, so.segment_max])
def test_an_outer_product_acts_as_if_it_were_built(function, implementation):
    x, w, _, ids = random_graph((1, 9), (3, 1), nodes=30, edges=30)
    options = {"where": x[:, 0, :3] > 0, "fill_value": 0, "implementation": implementation}
    ours = with_gradients(lambda x, w: function(x, ids, SEGMENTS, weights=w, **options))
    built = with_gradients(lambda x, w: function(x * w, ids, SEGMENTS, **options))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-5, 1e-4), ours(x, w), built(x, w))


def dot_problem(features=(2, 5), heads=None, dtype=np.float32, edges=40):
    nodes, _, senders, receivers = random_graph(features, dtype=dtype, edges=edges)
    queries = inputs.whole_numbers(
        np.random.default_rng(1), (SEGMENTS, *(heads or features)), dtype
    )
    return queries, nodes, senders, receivers


def scores(implementation):
    return lambda q, x, s, r: so.segment_dot(q, x, r, take=s, implementation=implementation)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16, np.int32, np.complex64])
@pytest.mark.parametrize("features", [(1,), (70,), (2, 3), (4, 16), (3, 2, 8)], ids=str)
def test_dot_products(features, dtype, implementation, x64):
    queries, nodes, *edges = problem = dot_problem(features, dtype=dtype)
    exact = dense_dot(np.complex128(queries), np.complex128(nodes), *edges)
    exact = exact if dtype == np.complex64 else exact.real
    assert_equal(scores(implementation)(*problem), exact.astype(dtype))


@pytest.mark.parametrize(
    ("features", "heads"), [((2, 5), (2, 5)), ((1, 8), (3, 8)), ((3, 2), (1, 2))]
)
def test_derivatives_of_dot_products_up_to_the_second(features, heads, implementation):
    queries, nodes, *edges = dot_problem(features, heads)

    @jax.jit(static_argnums=0)
    def derivatives(f):
        step = lambda q, x: with_gradients(f)(q, x, *edges)  # noqa: E731
        return jax.jvp(step, (queries, nodes), (queries[::-1], nodes[::-1]))

    assert_equal(derivatives(scores(implementation)), derivatives(dense_dot))


def test_a_row_that_takes_no_part_scores_zero_even_if_it_is_nan(implementation):
    queries, data = (
        np.float32([[1, 2], [np.nan, 0]]),
        np.float32([[3, 4], [np.nan, 1], [np.inf, 1]]),
    )
    options = {"lengths": np.int32([2, 0]), "where": np.array([True, False, True])}

    def dot(q, x):
        return so.segment_dot(q, x, **options, implementation=implementation)

    with jax.debug_nans(True):
        result, (of_queries, of_data) = with_gradients(dot)(queries, data)
    assert (result.tolist(), of_queries.tolist()) == ([11, 0, 0], [[33, 44], [0, 0]])
    assert of_data.tolist() == [[11, 22], [0, 0], [0, 0]]


@pytest.mark.parametrize("in_axes", [(0, None, None, None), (None, 2, None, 0), (1, 0, 0, None)])
def test_vmap_of_dot_products(in_axes, implementation):
    pairs = zip(dot_problem(), in_axes, strict=True)
    args = [x if axis is None else np.stack([x, x[::-1]], axis) for x, axis in pairs]
    step = with_gradients(scores(implementation))
    assert_equal(jax.vmap(step, in_axes)(*args), looped(step, args, in_axes))


def test_dot_products_of_sharded_edges_and_features(mesh, implementation):
    problem = dot_problem((2, 6))
    step = jax.jit(with_gradients(scores(implementation)))
    with jax.set_mesh(None):
        expected = jax.device_get(with_gradients(dense_dot)(*problem))
    for features, edges in [(None, BOTH), ("x", "y")]:
        nodes = (put(mesh, x, None, None, features) for x in problem[:2])
        assert_equal(step(*nodes, *(put(mesh, x, edges) for x in problem[2:])), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, i: so.segment_dot(x, x[:, :1], i), "rank and the last axis of data"),
        (lambda x, i: so.segment_dot(i, i, i), "axis must not be the last axis"),
        (lambda x, i: so.segment_dot(x, x, offsets=i), "a row for each of the 3 segments"),
        (lambda x, i: so.segment_dot(x[:2], x, i[:3]), "senders as take="),
        (lambda x, i: so.segment_sum(x, i, weights=x[:, :2]), "later axes must each have"),
        (lambda x, i: so.segment_sum(x, i, weights=x[..., None]), "give the data a unit axis"),
        (lambda x, i: so.segment_sum(x, i, weights=2.0), r"pass it with shape \(1,\)"),
        (lambda x, i: so.segment_dot(1.0, 1.0, i), "got a scalar"),
        (lambda x, i: so.segment_dot(x.reshape(2, 2, 3), x[None], i), "broadcast against data"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((4, 3), np.float32), np.zeros(4, np.int32))


EDGES, NODES = 10**6, 50_000
LAYERS = {
    "dot": (scores(None), (NODES, 64), (NODES, 64)),
    "filter": (
        lambda x, w, s, r: so.segment_sum(x, r, NODES, take=s, weights=w),
        (NODES, 3, 32),
        (EDGES, 1, 32),
    ),
    "outer product": (
        lambda x, w, s, r: so.segment_sum(x, r, NODES, weights=w),
        (EDGES, 1, 32),
        (EDGES, 3, 1),
    ),
    "variance": (lambda x, _, s, r: so.segment_var(x, r, NODES, take=s), (NODES, 64), (1,)),
}


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("name", LAYERS)
def test_neither_pass_builds_an_array_of_the_edges(name):
    layer, *shapes = LAYERS[name]
    types = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    with jax.default_device(jax.devices("cpu")[0]):
        lowered = jax.jit(with_gradients(layer)).lower(
            *types, *[jax.ShapeDtypeStruct((EDGES,), "i4")] * 2
        )
        assert lowered.compile().memory_analysis().temp_size_in_bytes < 100 * EDGES
