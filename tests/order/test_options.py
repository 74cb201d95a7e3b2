"""`take`, and the `fill_value` and `axis=None` of ranks."""

import inputs
import jax
import numpy as np
import oracle
import pytest
from graphs import SEGMENTS, random_graph
from meshes import BOTH, put
from oracle import assert_same

import jax_segops as so


def with_take(x, senders, receivers, **options):
    def top_k(x):
        return so.segment_top_k(x, receivers, SEGMENTS, k=3, take=senders, **options)

    gradient = jax.grad(lambda x: top_k(x)[0].sum())(x)
    return top_k(x), so.segment_rank(x, receivers, SEGMENTS, take=senders, **options), gradient


def expected_with_take(x, senders, receivers):
    rows, ids = oracle.rows_and_ids(x, 0, receivers, take=senders)
    _, indices = top = oracle.top_k(rows, ids, SEGMENTS, k=3)
    gradient, found = np.zeros_like(x), np.nonzero(indices < len(senders))
    np.add.at(gradient, (senders[indices[found]], *found[2:]), 1)
    return top, oracle.rank(rows, ids, SEGMENTS), gradient


@pytest.mark.parametrize(("features", "nodes"), [((), 11), ((3,), 11), ((), 0)])
def test_take(features, nodes, implementation):
    x, _, *edges = random_graph(features, nodes=nodes)
    assert_same(with_take(x, *edges, implementation=implementation), expected_with_take(x, *edges))


def test_take_of_sharded_edges(mesh):
    x, _, *edges = random_graph((2,), edges=400)
    results = jax.jit(with_take)(put(mesh, x), *(put(mesh, array, BOTH) for array in edges))
    assert_same(results, expected_with_take(x, *edges))


def test_a_traced_fill_value_replaces_the_missing_rank(implementation):
    def rank(fill):
        ids = np.int32([0, 5, 0])
        return so.segment_rank(None, ids, 1, fill_value=fill, implementation=implementation)

    assert jax.vmap(rank)(np.int8([-1, 7])).tolist() == [[0, -1, 1], [0, 7, 1]]


def test_all_elements_share_their_segments_without_an_axis(implementation):
    rng, options = np.random.default_rng(0), {"axis": None, "implementation": implementation}
    x, ids = inputs.values(rng, (4, 5, 3), np.float32), inputs.ids(rng, (5, 3), 2)
    where = rng.random((4, 1, 1)) < 0.7
    flat_ids, flat_where = (np.broadcast_to(y, x.shape).ravel() for y in (ids, where))
    expected = oracle.rank(x.ravel(), flat_ids, 2, where=flat_where).reshape(x.shape)
    assert_same(so.segment_rank(x, ids, 2, where=where, **options), expected)

    choices = np.int32([[0, 1], [1, 0]])
    assert so.segment_rank(None, choices, **options).tolist() == [[0, 0], [1, 1]]
    assert so.segment_rank(choices, lengths=np.int32([3, 1]), **options).tolist() == [
        [2, 0],
        [1, 0],
    ]
    assert so.segment_rank(choices, 0, 1, take=np.int32([3, 1]), **options).tolist() == [1, 0]
    assert so.segment_rank(1.0, 0, 1, **options).tolist() == 0


def test_sharded_tokens_without_an_axis(mesh):
    choices = inputs.ids(np.random.default_rng(0), (40, 2), 4)
    ranks = so.segment_rank(None, put(mesh, choices, "x", "y"), 4, axis=None)
    assert_same(ranks, oracle.rank(np.zeros(80), choices.ravel(), 4).reshape(40, 2))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"fill_value": 0.5}, ValueError, "fill_value must fit"),
        ({"take": np.zeros(3, int)}, TypeError, "take needs data"),
        ({"axis": None, "where": np.ones(3, bool)}, ValueError, r"where must broadcast.*None\]"),
    ],
)
def test_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        so.segment_rank(None, np.zeros((3, 2), int), **arguments)
