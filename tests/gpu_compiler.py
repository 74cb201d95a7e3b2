"""Compiles for an H100 that is not there. test_gpu_compiler.py runs this as a script."""

import json

import cuda_graph
import jax
import numpy as np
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
  cuda_compute_capability { major: 9 }
}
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
        "attention": (
            lambda x, ids: so.segment_mean(
                x, ids, 1000, weights=so.segment_softmax(x, ids, 1000), take=ids
            ),
            single,
            ids,
        ),
        "dense top-k": (lambda x: so.top_k(x, 8), array(2048, 4096)),
        "short integer rows": (
            lambda x, ids: so.segment_max(x, ids, SEGMENTS),
            array(ROWS, 4, dtype=np.int32),
            ids,
        ),
    }


def main():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    sharding = jax.NamedSharding(topologies.make_mesh(topology, (1,), ("x",)), jax.P())
    report = {}
    for name, (function, *types) in calls().items():
        for batch in [(), (2,)]:
            shapes = (
                jax.ShapeDtypeStruct((*batch, *x.shape), x.dtype, sharding=sharding) for x in types
            )
            compiled = jax.jit(jax.vmap(function) if batch else function).lower(*shapes).compile()
            report[name + " vmap" * len(batch)] = {
                "calls": compiled.as_text().count('custom_call_target="jax_segops_'),
                "temporary": compiled.memory_analysis().temp_size_in_bytes,
            }
    shapes = (jax.ShapeDtypeStruct((50_000,), t, sharding=sharding) for t in ("f4", "i4"))
    jax.jit(cuda_graph.everything).lower(*shapes).compile()
    print(json.dumps(report))


if __name__ == "__main__":
    main()
