import functools

import jax
import numpy as np
import oracle
import pytest
from graphs import SEGMENTS, assert_equal, dense_sum, random_graph, with_gradients
from jax.sharding import PartitionSpec as P
from meshes import BOTH, EXPLICIT, ROWS, compile_without_a_gather, is_mixed, make_mesh, put

import jax_segops as so

# Under Auto axes, the devices also exchange the spare rows of a sum in plain JAX.
SPARE_ROWS = ROWS // 512 + 1


def unsharded(f, *args):
    with jax.set_mesh(None):
        return jax.device_get(jax.jit(f)(*args))


@pytest.mark.cpu_kernels
@pytest.mark.parametrize("function", [so.segment_sum, so.segment_max])
@pytest.mark.parametrize("choice", [None, "xla"])
def test_sharded_edges(mesh, function, choice):
    x, *per_edge = graph = random_graph((2, 8), (2,), edges=ROWS)
    options = {"implementation": choice} | ({"fill_value": 0} if function is so.segment_max else {})
    step = with_gradients(lambda x, w, s, r: function(x, r, SEGMENTS, take=s, weights=w, **options))
    args = put(mesh, x), *(put(mesh, array, BOTH) for array in per_edge)
    # On a mixed mesh, XLA may gather the messages over the Auto axis.
    rows = ROWS // 4 if is_mixed(mesh) else len(x) + SPARE_ROWS
    compiled = compile_without_a_gather(step, args, most=rows * x[0].size)
    assert_equal(compiled(*args), unsharded(step, *graph))
    assert ("jax_segops_" in compiled.as_text()) == (choice is None and not is_mixed(mesh))


def test_sharded_features_and_edges(mesh, implementation):
    x, *per_edge = graph = random_graph((2, 8), (2,), edges=64)

    def layer(x, w, s, r):
        return so.segment_sum(x, r, SEGMENTS, take=s, weights=w, implementation=implementation)

    args = put(mesh, x, None, None, "x"), *(put(mesh, array, "y") for array in per_edge)
    assert_equal(
        jax.jit(with_gradients(layer))(*args), unsharded(with_gradients(dense_sum), *graph)
    )


@pytest.mark.parametrize("by", ["segment_ids", "lengths"])
@pytest.mark.parametrize("features", [(), (4,)])
def test_softmax_and_mean_of_sharded_rows(mesh, by, features):
    logits, lengths = random_graph(features, nodes=ROWS).nodes, np.int32([700, 0, 2000, 1000])
    ids = np.searchsorted(lengths.cumsum(), np.arange(ROWS), "right").astype(np.int32)

    def pool(x, grouping):
        options = {by: grouping, "num_segments": 4}
        shares = so.segment_softmax(x, **options)
        return (so.segment_mean(x, weights=shares, **options) ** 2).sum(), shares

    step, grouping = jax.grad(pool, has_aux=True), ids if by == "segment_ids" else lengths
    spec = None if by == "lengths" and mesh.auto_axes else BOTH
    args = put(mesh, logits, BOTH), put(mesh, grouping, spec)
    gradient, shares = compile_without_a_gather(step, args, most=4 * (4 + SPARE_ROWS))(*args)
    np.testing.assert_allclose(shares, oracle.segment_softmax(logits, ids, 4), rtol=1e-4)
    np.testing.assert_allclose(
        gradient, unsharded(step, logits, grouping)[0], rtol=1e-2, atol=1e-11
    )


def test_inside_shard_map(implementation):
    mesh, graph = make_mesh(EXPLICIT, EXPLICIT), random_graph((3,), edges=40)

    @functools.partial(jax.shard_map, in_specs=(P(), P("x"), P("x"), P("x")), out_specs=P())
    def layer(x, w, s, r):
        own = so.segment_sum(x, r, SEGMENTS, take=s, weights=w, implementation=implementation)
        return jax.lax.psum(own, "x")

    with jax.set_mesh(mesh):
        args = put(mesh, graph.nodes), *(put(mesh, array, "x") for array in graph[1:])
        results = jax.jit(with_gradients(layer))(*args)
    assert_equal(results, with_gradients(dense_sum)(*graph))
