"""One of the processes that test_distributed.py starts: `distributed_worker.py [PORT RANK]`."""

import sys

import jax
import numpy as np
import oracle
from jax.sharding import AxisType, PartitionSpec

import jax_segops as so


def everything(data, ids):
    return (
        so.segment_max(data, ids, 7, return_index=True),
        so.nonzero(data, size=3000, return_count=True),
    )


def main():
    jax.config.update("jax_num_cpu_devices", 2)
    if sys.argv[1:]:
        address = f"127.0.0.1:{sys.argv[1]}"
        jax.distributed.initialize(
            address,
            2,
            int(sys.argv[2]),
            coordinator_bind_address=address,
            cluster_detection_method="deactivate",
        )
    events = []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))

    rng = np.random.default_rng(0)
    arrays = rng.integers(-2, 2, 4000).astype(np.float32), rng.integers(-1, 6, 4000, np.int32)
    expected = oracle.segment_extreme(*arrays, 7), oracle.nonzero(arrays[0], 3000)
    for axis_type in (AxisType.Explicit, AxisType.Auto):
        mesh = jax.make_mesh((jax.device_count(),), ("rows",), (axis_type,))
        sharding = jax.NamedSharding(mesh, PartitionSpec("rows"))
        sharded = [jax.make_array_from_callback(x.shape, sharding, x.__getitem__) for x in arrays]
        oracle.assert_same(jax.jit(everything)(*sharded), expected)
    hits = events.count("/jax/compilation_cache/cache_hits")
    print(f"{jax.device_count()} devices agree, {hits} cache hits")


if __name__ == "__main__":
    main()
