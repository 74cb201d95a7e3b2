"""Cuts the rows into blocks, on which an operation runs separately before it merges the results.

Under Explicit mesh axes, a block is one device's shard. Under Auto axes the sharding is not known
yet, so the blocks become a new batch axis, which XLA can split over the devices later.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.layout import MeshAxes
from jax_segops._grouping.operands import Grouping, Operands


def first_row_of_shard(shards: MeshAxes, rows: int) -> Array:
    return lax.axis_index(shards).astype(np.int32) * rows


def offsets_from(first_row: Array, offsets: Array | None) -> Array | None:
    """Shifts the offsets so that they count rows from `first_row`, the start of a block."""
    return None if offsets is None else jnp.maximum(offsets, 0) - first_row.astype(offsets.dtype)


def split_into_blocks(
    count: int, op: Grouping, operands: Operands[Array]
) -> tuple[Operands[Array], Array]:
    """Adds an axis of blocks before that of the rows. Also returns each block's first row."""

    def split(name: str, x: Array) -> Array:
        if name in operands.without_row_axis():
            return lax.expand_dims(x, [op.axis])
        return indexing.split_axis(x, op.axis, count)

    blocked = Operands(
        **{name: split(name, x) for name, x in operands._asdict().items() if x is not None}
    )
    shape = [count if d == op.axis else 1 for d in range(blocked.data.ndim)]
    first_row = lax.broadcasted_iota(np.int32, shape, op.axis) * (operands.rows(op) // count)
    return blocked._replace(offsets=offsets_from(first_row, blocked.offsets)), first_row
