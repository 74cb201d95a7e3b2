"""Pools and searches rows that are sharded over all devices, and shows what they exchange."""

import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import AxisType, PartitionSpec

import jax_segops

ROWS_PER_DEVICE, WIDTH, SEGMENTS = 100_000, 16, 1000


@jax.jit
def analyse(data: Array, ids: Array) -> tuple[Array, Array, Array, Array]:
    def pool(x: Array) -> Array:
        return jax_segops.segment_max(x, ids, SEGMENTS, fill_value=0)

    pooled, pull_back = jax.vjp(pool, data)
    (gradient,) = pull_back(jnp.ones_like(pooled))
    outliers, count = jax_segops.argwhere(
        data > 4, size=100, fill_value=data.shape, return_count=True
    )
    return pooled, gradient, outliers, count


def main() -> None:
    # Without an accelerator, four CPU devices stand in for real ones.
    jax.config.update("jax_num_cpu_devices", 4)
    rng, rows = np.random.default_rng(0), ROWS_PER_DEVICE * jax.device_count()
    arrays = rng.standard_normal((rows, WIDTH), np.float32), rng.integers(0, SEGMENTS, rows)
    on_one_device = jax.device_get(analyse(*arrays))

    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("rows",), (AxisType.Explicit,))):
        data, ids = jax.device_put(arrays, PartitionSpec("rows"))
        results = analyse(data, ids)
        program = analyse.lower(data, ids).compile().as_text() or ""

    jax.tree.map(np.testing.assert_array_equal, results, on_one_device)
    print(f"{jax.device_count()} devices give the same bits as one, for data {jax.typeof(data)}")
    for name, result in zip(("pooled", "gradient", "outliers", "count"), results, strict=True):
        print(f"  {name}: {jax.typeof(result)}")
    print("They exchange only:")
    for shapes, collective in re.findall(r"= (.*?) (all-\S+|collective-\S+)\(", program):
        print(f"  {collective} of", ", ".join(re.findall(r"\w+\[[\d,]*\]", shapes)))


if __name__ == "__main__":
    main()
