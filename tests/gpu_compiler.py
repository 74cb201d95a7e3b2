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


def main():
    topology = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    sharding = jax.NamedSharding(topologies.make_mesh(topology, (1,), ("x",)), jax.P())
    functions = {
        "argmax": lambda data, ids: so.segment_argmax(data, ids, 1024),
        "top-k": lambda data, ids: so.segment_top_k(data, ids, 256, k=4)[1],
        "nonzero": lambda data, _: so.nonzero(data, size=1000),
    }
    report = {}
    for name, function in functions.items():
        for batch in [(), (8,)]:
            shapes = (
                jax.ShapeDtypeStruct((*batch, 1 << 20), np.float32, sharding=sharding),
                jax.ShapeDtypeStruct((1 << 20,), np.int32, sharding=sharding),
            )
            mapped = jax.vmap(function, (0, None)) if batch else function
            compiled = jax.jit(mapped).lower(*shapes).compile()
            report[name + " vmap" * len(batch)] = {
                "calls": compiled.as_text().count('custom_call_target="jax_segops_'),
                "temporary": compiled.memory_analysis().temp_size_in_bytes,
            }
    shapes = (jax.ShapeDtypeStruct((50_000,), t, sharding=sharding) for t in ("f4", "i4"))
    jax.jit(cuda_graph.everything).lower(*shapes).compile()
    print(json.dumps(report))


if __name__ == "__main__":
    main()
