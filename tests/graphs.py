"""A small graph with whole numbers on its nodes and edges, and a layer over it in plain JAX."""

from typing import NamedTuple

import inputs
import jax
import jax.numpy as jnp
import numpy as np
import oracle


class Graph(NamedTuple):
    """Some senders and receivers are out of range."""

    nodes: np.ndarray
    weights: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray


SEGMENTS = 7


def random_graph(features=(), heads=(), dtype=np.float32, *, nodes=11, edges=90):
    rng = np.random.default_rng(0)
    return Graph(
        inputs.whole_numbers(rng, (nodes, *features), dtype),
        inputs.whole_numbers(rng, (edges, *heads), dtype),
        inputs.ids(rng, edges, nodes),
        inputs.ids(rng, edges, SEGMENTS - 1),
    )


def with_trailing_axes(x, ndim):
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))


def messages(graph):
    """The rows that `take` and `weights` stand for, and their ids."""
    rows, ids = oracle.rows_and_ids(graph.nodes, 0, graph.receivers, take=graph.senders)
    with np.errstate(all="ignore"):
        return rows * with_trailing_axes(graph.weights, rows.ndim), ids


def dense_sum(nodes, weights, senders, receivers):
    """A differentiable weighted sum that uses neither a gather nor a scatter."""
    sends = (senders[:, None] == np.arange(len(nodes), dtype=np.int32)[None]).astype(nodes.dtype)
    receives = (receivers[:, None] == np.arange(SEGMENTS, dtype=np.int32)[None]).astype(nodes.dtype)
    rows = jnp.tensordot(sends, nodes, 1) * with_trailing_axes(weights, nodes.ndim)
    return jnp.tensordot(receives.T, rows, 1)


def with_gradients(f):
    """The result of `f(nodes, weights, ...)`, and the two gradients of half its squared norm."""

    def run(nodes, weights, *rest):
        result, pull_back = jax.vjp(lambda x, w: f(x, w, *rest), nodes, weights)
        return result, pull_back(result)

    return run


def assert_equal(actual, expected):
    """As `assert_same`, but the sign of a zero and the bits of a NaN may differ."""
    assert jax.tree.map(jnp.result_type, actual) == jax.tree.map(jnp.result_type, expected)
    wide = jax.tree.map(lambda x: oracle.comparable(np.asarray(x)), (actual, expected))
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), *wide)
