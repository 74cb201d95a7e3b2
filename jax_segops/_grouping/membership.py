"""Which rows lie in which segment, in plain JAX."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import replace
from jax_segops._grouping.operands import Grouping, Operands


def ids_of_offsets(offsets: Array, rows: int, axis: int) -> Array:
    """Converts offsets to a segment id for each row.

    Rows before the first segment get -1, and rows after the last get the number of segments.
    """
    borders = lax.cummax(jnp.clip(offsets, 0, rows).astype(np.int32), axis)
    count = borders.shape[axis]
    positions = lax.broadcasted_iota(np.int32, replace(borders.shape, axis, rows), axis)
    # Each row finds its segment by binary search. Unlike a prefix sum, this does not move sharded
    # rows between devices.
    passed = jnp.zeros_like(positions)
    for bit in reversed(range(count.bit_length() if isinstance(count, int) else 31)):
        further = passed | 1 << bit
        reaches = (further <= count) & (indexing.gather(borders, further - 1, axis) <= positions)
        passed = jnp.where(reaches, further, passed)
    return passed - 1


def segment_ids(op: Grouping, operands: Operands[Array]) -> Array:
    """Each row's segment, as int32. It is out of range if ids, offsets or `take` drop the row."""
    if operands.offsets is not None:
        ids = ids_of_offsets(operands.offsets, operands.rows(op), op.axis)
    else:
        assert operands.ids is not None
        ids = operands.ids
        if op.clip_ids:
            ids = jnp.clip(ids, 0, op.num_segments - 1).astype(np.int32)
        # Clamp before converting to int32, so that a large id cannot wrap around into range.
        elif ids.dtype != np.int32:
            ids = jnp.clip(ids, -1, op.num_segments).astype(np.int32)
    if (take := operands.take) is not None:
        ids = jnp.where((take >= 0) & (take < operands.data.shape[op.axis]), ids, -1)
    return ids


def rows_and_mask(
    op: Grouping, operands: Operands[Array], *, skip_nan: bool
) -> tuple[Array, Array | None]:
    """The data of each row, and which elements `where` and `skip_nan` leave in."""
    data, mask = operands.data, operands.mask
    if operands.take is not None:
        data = ordering.from_bits(
            indexing.gather(ordering.to_bits(data), operands.take, op.axis), data.dtype
        )
    if skip_nan and ordering.is_float(data.dtype):
        mask = ~ordering.is_nan(data) if mask is None else mask & ~ordering.is_nan(data)
    return data, mask


def sources(take: Array | None, indices: Array, axis: int) -> Array:
    """Maps positions in `take` to rows of the data. A position out of range stays out of range.

    Without `take`, the indices are already rows of the data.
    """
    return indices if take is None else indexing.gather_or_fill(take, indices, axis, -1)
