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


def ids_of_rows(op: Grouping, ids: Array | None, offsets: Array | None, rows: int) -> Array:
    """Each row's segment, as int32. It is out of range if the ids or offsets drop the row."""
    if offsets is not None:
        return ids_of_offsets(offsets, rows, op.axis)
    assert ids is not None
    if op.clip_ids:
        return jnp.clip(ids, 0, op.num_segments - 1).astype(np.int32)
    # Clamp before converting to int32, so that a large id cannot wrap around into range.
    return ids if ids.dtype == np.int32 else jnp.clip(ids, -1, op.num_segments).astype(np.int32)


def segment_ids(op: Grouping, operands: Operands[Array]) -> Array:
    """As `ids_of_rows`, but also out of range where `take` is."""
    ids = ids_of_rows(op, operands.ids, operands.offsets, operands.rows(op))
    if operands.take is None:
        return ids
    return jnp.where(indexing.is_in_range(operands.take, operands.data.shape[op.axis]), ids, -1)


def _taken_rows(op: Grouping, operands: Operands[Array]) -> Array:
    if operands.take is None:
        return operands.data
    bits = indexing.gather(ordering.to_bits(operands.data), operands.take, op.axis)
    return ordering.from_bits(bits, operands.data.dtype)


def with_rows_built(op: Grouping, operands: Operands[Array]) -> Operands[Array]:
    """The same call without `take` and `weights`, on the array of rows that they stand for."""
    data, mask = _taken_rows(op, operands), operands.mask
    if operands.take is not None:
        is_row = indexing.is_in_range(operands.take, operands.data.shape[op.axis])
        mask = is_row if mask is None else mask & is_row
    if operands.weights is not None:
        data = operands.weights * data
    return operands._replace(data=data, mask=mask, take=None, weights=None)


def rows_and_mask(
    op: Grouping, operands: Operands[Array], *, skip_nan: bool
) -> tuple[Array, Array | None]:
    """The data of each row, and which elements `where` and `skip_nan` leave in."""
    assert operands.weights is None
    data, mask = _taken_rows(op, operands), operands.mask
    if skip_nan and ordering.is_float(data.dtype):
        mask = ~ordering.is_nan(data) if mask is None else mask & ~ordering.is_nan(data)
    return data, mask


def sources(take: Array | None, indices: Array, axis: int) -> Array:
    """Maps positions in `take` to rows of the data. A position out of range stays out of range.

    Without `take`, the indices are already rows of the data.
    """
    return indices if take is None else indexing.gather_or_fill(take, indices, axis, -1)
