"""Which rows lie in which segment, in plain JAX."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import MAX_INT32, present, splice
from jax_segops._grouping.operands import AnyOperands, Operands


def _running_sums(lengths: Array, axis: int, limit: int) -> Array:
    """The offsets of these lengths, clamped to `limit`.

    No length counts for more than that, so an unsigned sum must pass it before it can wrap around.
    That offset is clamped, and the later ones count as no lower than it.
    """
    widths = [(int(d == axis), 0) for d in range(lengths.ndim)]
    steps = jnp.pad(jnp.clip(lengths, 0, limit).astype(np.uint32), widths)
    return jnp.minimum(lax.cumsum(steps, axis), jnp.asarray(limit, np.uint32)).astype(np.int32)


def without_lengths(operands: AnyOperands) -> AnyOperands:
    """The same call with offsets in place of any lengths."""
    if operands.lengths is None:
        return operands
    offsets = _running_sums(operands.lengths, operands.axis, MAX_INT32)
    return replace(operands, offsets=offsets, lengths=None)


def clean_offsets(operands: Operands[Array]) -> Array:
    """The call's offsets as int32s that never decrease, and lie between 0 and its rows."""
    axis, rows, (given,) = operands.axis, operands.rows, present([operands.borders])
    if operands.lengths is None:
        return lax.cummax(jnp.clip(given, 0, rows).astype(np.int32), axis)
    offsets, most = _running_sums(given, axis, rows), rows * operands.num_segments
    return offsets if isinstance(most, int) and most < 2**32 else lax.cummax(offsets, axis)


def ids_by_marks(operands: Operands[Array]) -> Array:
    """As `given_ids` for offsets or lengths: a running sum of marks at the segments' borders."""
    axis, offsets = operands.axis, clean_offsets(operands)
    marks = indexing.scatter(lax.scatter_add, jnp.ones_like(offsets), offsets, axis, operands.rows)
    return lax.cumsum(marks, axis) - 1


def given_ids(operands: Operands[Array]) -> Array:
    """Each row's segment, as int32. It is out of range if the ids or offsets drop the row."""
    axis, ids, count = operands.axis, operands.ids, operands.num_segments
    if ids is not None and operands.clip_ids:
        return jnp.clip(ids, 0, count - 1).astype(np.int32)
    if ids is not None:
        return narrowed(ids, count)
    if not operands.has_segments:
        return jnp.zeros(splice((1,) * len(operands.shape), axis, operands.rows), np.int32)
    offsets, count = clean_offsets(operands), count + 1
    positions = lax.broadcasted_iota(np.int32, splice(offsets.shape, axis, operands.rows), axis)
    # Each row finds its segment by binary search. Unlike a running sum, this does not move sharded
    # rows between devices.
    passed = jnp.zeros_like(positions)
    for bit in reversed(range(count.bit_length() if isinstance(count, int) else 31)):
        further = passed | 1 << bit
        reaches = (further <= count) & (indexing.gather(offsets, further - 1, axis) <= positions)
        passed = jnp.where(reaches, further, passed)
    return passed - 1


def with_ids(operands: AnyOperands, ids: Array) -> AnyOperands:
    """The same call, with these ids in place of its own ids, offsets or lengths."""
    return replace(operands, ids=ids, offsets=None, lengths=None, clip_ids=False)


def narrowed(indices: Array, size: int) -> Array:
    """Converts to int32. It clamps first, so that a large index cannot wrap around into range."""
    return indices if indices.dtype == np.int32 else jnp.clip(indices, -1, size).astype(np.int32)


def segment_ids(operands: Operands[Array]) -> Array:
    """As `given_ids`, but also out of range where `take` is."""
    ids = given_ids(operands)
    if operands.take is None:
        return ids
    return jnp.where(indexing.is_in_range(operands.take, operands.data_rows), ids, -1)


def weighted(rows: Array, weights: Array) -> Array:
    # If a factor was converted from bools, XLA would replace the product by a selection. That makes
    # 0 * NaN zero, and loses the sign of -0.0, so the barrier hides where the weights came from.
    product: Array = lax.optimization_barrier(weights) * rows
    return product


def _taken_rows(operands: Operands[Array]) -> Array:
    if (take := operands.take) is None:
        return operands.data
    return ordering.move_exactly(lambda x: indexing.gather(x, take, operands.axis), operands.data)


def with_rows_built(operands: AnyOperands) -> AnyOperands:
    """The same call without `take` and `weights`, on the array of rows that they stand for."""
    data, mask = _taken_rows(operands), operands.mask
    if operands.take is not None:
        is_row = indexing.is_in_range(operands.take, operands.data_rows)
        mask = is_row if mask is None else mask & is_row
    if operands.weights is not None:
        data = weighted(data.astype(operands.weights.dtype), operands.weights)
    return replace(operands, data=data, mask=mask, take=None, weights=None)


def rows_and_mask(operands: Operands[Array], *, skip_nan: bool) -> tuple[Array, Array | None]:
    """The data of each row, unweighted, and which elements `where` and `skip_nan` leave in."""
    data, mask = _taken_rows(operands), operands.mask
    if skip_nan and ordering.is_float(data.dtype):
        mask = ~ordering.is_nan(data) if mask is None else mask & ~ordering.is_nan(data)
    return data, mask


def sources(operands: Operands[Array], rows: Array) -> Array:
    """Maps positions in `take` to rows of the data. A position out of range stays out of range.

    Without `take`, they are rows of the data already.
    """
    take = operands.take
    return rows if take is None else indexing.gather_or_fill(take, rows, operands.axis, -1)
