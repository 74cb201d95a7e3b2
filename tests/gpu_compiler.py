"""Compiles for an H100 that is not there. test_gpu_compiler.py runs this as a script."""

import json
import re
import sys

import cuda_graph
import jax
import jax.numpy as jnp
import numpy as np
from graphs import with_gradients
from jax.experimental import topologies

import jax_segops as so

H100 = """
gpu_device_info {
  threads_per_block_limit: 1024 threads_per_warp: 32 threads_per_core_limit: 2048
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472 core_count: 132 fpus_per_core: 128
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  memory_bandwidth: 3352320000000 l2_cache_size: 52428800 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 registers_per_core_limit: 65536 registers_per_block_limit: 65536
  cuda_compute_capability { major: 9 } cub_version: "3.1.2"
}
device_description_str: "NVIDIA H100 80GB HBM3"
platform_name: "CUDA"
"""


ROWS, SEGMENTS = 10**6, 800_000


def array(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def calls():
    """By name, a function and the types of its arguments."""
    single, wide, ids = array(ROWS), array(ROWS, 128), array(ROWS, dtype=np.int32)
    offsets = array(SEGMENTS + 1, dtype=np.int32)
    small = array(2048, 4096), array(2048, 4096, dtype=np.int32)
    return {
        "single values": (lambda x, ids: so.segment_argmax(x, ids, 1024), single, ids),
        "small entries": (jax.vmap(lambda x, ids: so.segment_argmax(x, ids, 1024)), *small),
        "wide rows": (lambda x, ids: so.segment_argmax(x, ids, SEGMENTS), wide, ids),
        "wide values": (lambda x, ids: so.segment_max(x, ids, SEGMENTS), wide, ids),
        "offsets": (lambda x, offsets: so.segment_argmax(x, offsets=offsets), wide, offsets),
        "take": (lambda x, ids, t: so.segment_argmax(x, ids, SEGMENTS, take=t), wide, ids, ids),
        "top-k": (lambda x, ids: so.segment_top_k(x, ids, 1000, k=32)[1], single, ids),
        "nonzero": (lambda x: so.nonzero(x, size=1000), single),
        "dense top-k": (lambda x: so.top_k(x, 8), array(2048, 4096)),
        "short integer rows": (
            lambda x, ids: so.segment_max(x, ids, SEGMENTS),
            array(ROWS, 4, dtype=np.int32),
            ids,
        ),
    }


def three_layers(h, weights, senders, **receivers):
    """Attention, a mean and a maximum, whose ids have different ranks once they are aligned."""
    shares = so.segment_softmax(weights[:, None] * jnp.arange(4.0), **receivers)
    h = so.segment_sum(h.reshape(-1, 4, 16), take=senders, weights=shares, **receivers)
    h = so.segment_mean(jnp.tanh(h).reshape(-1, 64), take=senders, **receivers)
    return so.segment_max(h, take=senders, weights=weights, fill_value=0, **receivers)


def graph_calls():
    """As `calls`, for two million edges between 200,000 nodes of 64 features."""
    nodes, edges = 200_000, array(2 * 10**6, dtype=np.int32)
    graph = array(nodes, 64), array(*edges.shape), edges

    def layer(function):
        return lambda h, w, senders, ids: function(h, ids, nodes, take=senders, weights=w)

    def plain(h, w, senders, ids):
        return jax.ops.segment_sum(w[:, None] * h[senders], ids, nodes)

    def by_ids(h, w, senders, ids):
        return three_layers(h, w, senders, segment_ids=ids, num_segments=nodes)

    def by_offsets(h, w, senders, offsets):
        return three_layers(h, w, senders, offsets=offsets)

    return {
        "weighted sum and gradients": (with_gradients(layer(so.segment_sum)), *graph, edges),
        "in plain JAX": (with_gradients(plain), *graph, edges),
        "weighted maximum": (layer(so.segment_max), *graph, edges),
        "three layers and gradients": (with_gradients(by_ids), *graph, edges),
        "a batch of graphs": (
            jax.vmap(layer(so.segment_sum)),
            *(array(2, *x.shape, dtype=x.dtype) for x in (*graph, edges)),
        ),
        "three layers by offsets": (by_offsets, *graph, array(nodes + 1, dtype=np.int32)),
    }


def describe(compiled):
    text = compiled.as_text()
    return {
        "calls": text.count('custom_call_target="jax_segops_'),
        "cub sorts": len(re.findall(r'custom_call_target="[^"]*cub[^"]*[sS]ort', text)),
        "other sorts": text.count(" sort("),
        "float scatters": len(re.findall(r"= b?f\d+\[[^=]* scatter\(", text)),
        "loops": text.count(" while("),
        "temporary": compiled.memory_analysis().temp_size_in_bytes,
    }


def main():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    sharding = jax.NamedSharding(topologies.make_mesh(topology, (1,), ("x",)), jax.P())

    def compiled(function, *types, batch=()):
        shapes = (
            jax.ShapeDtypeStruct((*batch, *x.shape), x.dtype, sharding=sharding) for x in types
        )
        return jax.jit(jax.vmap(function) if batch else function).lower(*shapes).compile()

    if sys.argv[1] == "graphs":
        report = {name: describe(compiled(*call)) for name, call in graph_calls().items()}
    else:
        report = {
            name + " vmap" * len(batch): describe(compiled(*call, batch=batch))
            for name, call in calls().items()
            for batch in [(), (2,)]
        }
        compiled(cuda_graph.everything, array(cuda_graph.ROWS), array(cuda_graph.ROWS, dtype="i4"))
    print(json.dumps(report))


if __name__ == "__main__":
    main()
