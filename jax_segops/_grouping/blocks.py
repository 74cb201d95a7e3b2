"""Cuts the rows into blocks, on which an operation runs separately before it merges the results.

Under Explicit mesh axes, a block is one device's shard. Under Auto axes the sharding is not known
yet, so the blocks become a new batch axis, which XLA can split over the devices later.
"""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.layout import MeshAxes

_Operands = TypeVar("_Operands", bound=NamedTuple)


def first_row_of_shard(shards: MeshAxes, rows: int) -> Array:
    return lax.axis_index(shards).astype(np.int32) * rows


def offsets_from(first_row: Array, offsets: Array | None) -> Array | None:
    """Shifts the offsets so that they count rows from `first_row`, the start of a block."""
    return None if offsets is None else jnp.maximum(offsets, 0) - first_row.astype(offsets.dtype)


def split_into_blocks(
    count: int, axis: int, rows: int, operands: _Operands, whole: Collection[str]
) -> tuple[_Operands, Array]:
    """Adds an axis of blocks before that of the rows. Also returns each block's first row.

    The operands named in `whole` have no entry for each row, so all blocks share them.
    """
    arrays = {name: x for name, x in operands._asdict().items() if x is not None}
    shape = [count if d == axis else 1 for d in range(next(iter(arrays.values())).ndim + 1)]
    first_row = lax.broadcasted_iota(np.int32, shape, axis) * (rows // count)

    def split(name: str, x: Array) -> Array | None:
        if name not in whole:
            return indexing.split_axis(x, axis, count)
        shared = lax.expand_dims(x, [axis])
        return offsets_from(first_row, shared) if name == "offsets" else shared

    return operands._replace(**{name: split(name, x) for name, x in arrays.items()}), first_row
