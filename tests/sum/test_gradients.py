import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from batching import batched, count_kernel_calls, looped
from graphs import SEGMENTS, assert_equal, dense_sum, random_graph, with_gradients

import jax_segops as so


def layer(x, w, senders, receivers, function=so.segment_sum, **options):
    return function(x, receivers, SEGMENTS, take=senders, weights=w, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("features", "heads"), [((), ()), ((19,), ()), ((3, 5), (3,)), ((9,), (9,)), ((2, 5), (1, 5))]
)
def test_derivatives_of_the_first_and_second_order(features, heads, dtype, implementation, x64):
    x, w, *edges = random_graph(features, heads, dtype, edges=30)

    def derivatives(f):
        def step(x, w):
            return with_gradients(f)(x, w, *edges)

        forward = jax.jvp(step, (x, w), (x[::-1], w[::-1]))
        return forward, jax.vjp(step, x, w)[1](jax.tree.map(jnp.ones_like, forward[0]))

    ours = functools.partial(layer, implementation=implementation)
    assert_equal(jax.jit(lambda: derivatives(ours))(), jax.jit(lambda: derivatives(dense_sum))())


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16])
@pytest.mark.parametrize("by", ["ids", "offsets"])
def test_gradients_without_take(dtype, by, implementation):
    x, w, _, ids = random_graph((2, 9), (2,), dtype, nodes=12, edges=12)
    ids = np.sort(ids)
    offsets = np.searchsorted(ids, np.arange(SEGMENTS + 1))
    grouping = {"segment_ids": ids} if by == "ids" else {"offsets": offsets}

    def ours(x, w):
        options = {"num_segments": SEGMENTS, "implementation": implementation}
        return so.segment_sum(x, weights=w, **grouping, **options)

    wide = with_gradients(dense_sum)(np.float32(x), np.float32(w), np.arange(12), ids)
    assert_equal(with_gradients(ours)(x, w), jax.tree.map(lambda x: x.astype(dtype), wide))


@pytest.mark.parametrize("function", [so.segment_sum, so.segment_mean, so.segment_max])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("features", [(), (2, 9)])
def test_padding_leaks_into_nothing(function, poison, features, implementation):
    """The last node and the last three edges take no part, each edge for its own reason."""
    x, w, *_ = random_graph(features, features[:1], nodes=3, edges=3 + SEGMENTS)
    senders = np.int32([*np.arange(SEGMENTS) % 2, 2, 2, 3])
    receivers = np.int32([*range(SEGMENTS), SEGMENTS, 0, 0])
    options = {"where": np.arange(len(w)) != len(w) - 2, "implementation": implementation}
    step = with_gradients(functools.partial(layer, function=function, **options))
    clean = _, (x_gradient, w_gradient) = jax.device_get(step(x, w, senders, receivers))
    assert not x_gradient[2].any()
    assert not w_gradient[-3:].any()
    x[2], w[-3:] = poison, poison
    assert_equal(step(x, w, senders, receivers), clean)


@pytest.mark.parametrize("function", [so.segment_sum, so.segment_max])
@pytest.mark.parametrize(
    "in_axes",
    [
        a
        for a in itertools.product([None, 0, 2], [None, 1], [None, 0], [None, 1])
        if a != (None,) * 4
    ],
)
def test_vmap_of_a_training_step(function, in_axes, implementation):
    rng, graph = np.random.default_rng(0), random_graph((2, 5), (2,), edges=40)
    args = [rng.choice(x.ravel(), batched(x.shape, a)) for x, a in zip(graph, in_axes, strict=True)]
    options = {"fill_value": 0} if function is so.segment_max else {}
    f = functools.partial(layer, function=function, implementation=implementation, **options)
    step = with_gradients(f)
    assert_equal(jax.vmap(step, in_axes)(*args), looped(step, args, in_axes))

    result, gradients = with_gradients(jax.vmap(f, in_axes))(*args)
    each, own = looped(step, args, in_axes)
    shared = [
        x.sum(0) if a is None else np.moveaxis(x, 0, a) for x, a in zip(own, in_axes, strict=False)
    ]
    assert_equal((result, list(gradients)), (each, shared))


@pytest.mark.cpu_kernels
def test_a_batch_takes_one_kernel_call_for_each_product():
    x, w, *edges = random_graph((8,))
    step = jax.vmap(
        with_gradients(functools.partial(layer, implementation="native")), (None, 0, None, None)
    )
    with jax.default_device(jax.devices("cpu")[0]):
        assert count_kernel_calls(step, x, np.stack([w, w]), *edges) == 3


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_no_pass_builds_an_array_of_the_edges(dtype):
    edges, nodes = 2_000_000, 100_000
    shapes = [((nodes, 64), dtype), ((edges,), dtype), ((edges,), "i4"), ((edges,), "i4")]

    def gradients(x, w, senders, receivers):
        def pool(x, w):
            return so.segment_sum(x, receivers, nodes, take=senders, weights=w)

        return with_gradients(pool)(x, w)

    traced = jax.jit(gradients).trace(*(jax.ShapeDtypeStruct(*s) for s in shapes))
    with jax.default_device(jax.devices("cpu")[0]):
        assert traced.lower().compile().memory_analysis().temp_size_in_bytes < 60 * edges


@pytest.mark.parametrize("function", [so.segment_sum, so.segment_mean, so.segment_max])
def test_nans_in_the_padding_do_not_trip_debug_nans(function, implementation):
    x, ids = np.array([[1, 1], [np.nan, 1]], jnp.bfloat16), np.int32([0, 1])

    def first(x, w):
        return function(x, ids, 1, weights=w, implementation=implementation)[0, 0]

    with jax.debug_nans(True):
        gradients = jax.grad(first, (0, 1))(x, np.float32([2, np.nan]))
    assert [g.tolist() for g in gradients] == [[[2, 0], [0, 0]], [1, 0]]


def test_the_fill_value_of_a_mean_gets_a_gradient(implementation):
    def total(x, fill):
        ids = np.int32([0, 0])
        return so.segment_mean(x, ids, 4, fill_value=fill, implementation=implementation).sum()

    assert_equal(jax.grad(total, (0, 1))(jnp.ones(2), 1.0), (np.float32([0.5, 0.5]), np.float32(3)))
