"""Top-k and rank in plain JAX, for any platform, with the same results as the kernels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import broadcast_along, replace
from jax_segops._extremum import Reduction, Winners, empty_bits, find_indices
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands
from jax_segops._order.operation import NO_RANK, Ranking, TopK

# Up to this `k`, running one reduction for each of the `k` winners is faster than sorting.
_MAX_ROUNDS = 32


class _Sorted(NamedTuple):
    """The rows, sorted by segment and then best first. Dropped rows come last, with `NO_RANK`."""

    rows: Array
    ids: Array
    ranks: Array


def rank(op: Ranking, operands: Operands[Array], *, pack_keys: bool) -> Array:
    shape, dtype = operands.shape(op.reduction), op.reduction.index_dtype
    if 0 in shape or op.reduction.num_segments == 0:
        return jnp.full(shape, NO_RANK, dtype)
    rows, _, ranks = _sort(op.reduction, operands, not op.by_position, pack_keys)
    return indexing.scatter(lax.scatter_add, ranks, rows, op.axis, shape[op.axis]).astype(dtype)


def top_k(op: TopK, operands: Operands[Array], *, pack_keys: bool) -> Array:
    """Returns the indices of the best `k` rows of each segment."""
    reduction, shape = op.reduction, operands.shape(op.reduction)
    none = shape[op.axis]
    if 0 in shape or op.places == 0:
        return jnp.full(broadcast_along(op.axis, op.places, operands), none, reduction.index_dtype)
    if isinstance(op.k, int) and op.k <= _MAX_ROUNDS:
        return _take_out_winners(op, operands, pack_keys)
    rows, ids, ranks = _sort(reduction, operands, True, pack_keys)
    return _put_in_places(op, rows, ids, ranks, jnp.asarray(none, np.int32)).astype(
        reduction.index_dtype
    )


def top_k_of_ranks(op: TopK, operands: Operands[Array], ranks: Array) -> Winners[Array]:
    """Fills the results as if all places were empty, and then writes each row to its place."""
    reduction, shape = op.reduction, operands.shape(op.reduction)
    ids, ranks = membership.segment_ids(reduction, operands), ranks.astype(np.int32)
    indices = values = None
    if reduction.with_indices:
        rows = lax.broadcasted_iota(reduction.index_dtype, shape, op.axis)
        indices = _put_in_places(op, rows, ids, ranks, jnp.asarray(shape[op.axis], rows.dtype))
    if reduction.with_values:
        bits = _put_in_places(
            op, ordering.to_bits(operands.data), ids, ranks, empty_bits(reduction, operands)
        )
        values = ordering.from_bits(bits, operands.data.dtype)
    return Winners(indices, values)


def _put_in_places(op: TopK, x: Array, ids: Array, ranks: Array, empty: Array) -> Array:
    places = jnp.where(ranks < op.k, ids * op.k + ranks, -1)
    return indexing.scatter(lax.scatter, x, places, op.axis, op.places, empty)


def _take_out_winners(op: TopK, operands: Operands[Array], pack_keys: bool) -> Array:
    reduction = op.reduction.keeping(indices=True, values=False)._replace(clip_ids=False)
    shape = operands.shape(reduction)

    def take_out(ids: Array, _: None) -> tuple[Array, Array]:
        rest = Operands(operands.data, ids, mask=operands.mask)
        winners = find_indices(reduction, rest, pack_keys)
        return indexing.scatter_into(
            ids, lax.scatter_min, jnp.full_like(winners, -1, np.int32), winners, op.axis
        ), winners

    ids = jnp.broadcast_to(membership.segment_ids(op.reduction, operands), shape)
    _, winners = lax.scan(take_out, ids, length=op.k)
    return jnp.moveaxis(winners, 0, op.axis + 1).reshape(replace(shape, op.axis, op.places))


def _sort(op: Reduction, operands: Operands[Array], by_value: bool, pack_keys: bool) -> _Sorted:
    shape, dropped = operands.shape(op), op.num_segments
    ids = membership.segment_ids(op, operands)
    data, mask = membership.rows_and_mask(op, operands, skip_nan=op.skip_nan)
    takes_part = indexing.is_in_range(ids, dropped)
    ids = jnp.where(takes_part if mask is None else takes_part & mask, ids, dropped)
    keys = [jnp.broadcast_to(ids, shape).astype(np.uint32)]
    if by_value:
        keys.append(jnp.broadcast_to(~ordering.score(data, op.smallest), shape))
    positions = lax.broadcasted_iota(np.int32, shape, op.axis)
    if pack_keys:
        ids, rows = _sort_packed(keys, int(dropped).bit_length(), op.axis)
    else:
        ids, *_, rows = lax.sort((*keys, positions), op.axis, num_keys=len(keys))
    ids = ids.astype(np.int32)
    is_first = ids != jnp.roll(ids, 1, op.axis)
    padded = indexing.not_empty(jnp.where(is_first, positions, 0), op.axis)
    starts = lax.slice_in_dim(lax.cummax(padded, op.axis), 0, shape[op.axis], axis=op.axis)
    return _Sorted(rows, ids, jnp.where(ids == dropped, NO_RANK, positions - starts))


def _sort_packed(keys: list[Array], id_bits: int, axis: int) -> tuple[Array, Array]:
    """Sorts stably by all `keys`. Returns the sorted ids (`keys[0]`) and their original rows.

    XLA sorts a single array several times faster than it sorts several arrays together. So the keys
    are packed into the high bits of one 64-bit integer, with the position in the low bits. Keys
    that do not fit need further sorts, which run from the least significant key to the most.
    """
    shape = keys[0].shape
    position_bits = shape[axis].bit_length()
    with jax.enable_x64(True):
        fields = [(keys[0], id_bits)]
        for key in keys[1:]:
            fields += [(key >> shift, 32) for shift in range(8 * key.dtype.itemsize - 32, -1, -32)]
        rows = None
        while fields:
            packed, used = jnp.zeros(shape, np.uint64), position_bits
            while fields and used + fields[-1][1] <= 64:
                field, bits = fields.pop()
                packed |= field.astype(np.uint32).astype(np.uint64) << used
                used += bits
            packed = packed if rows is None else indexing.gather(packed, rows, axis)
            packed = lax.sort(
                packed | lax.broadcasted_iota(np.uint64, shape, axis), axis, is_stable=False
            )
            order = (packed & ((1 << position_bits) - 1)).astype(np.int32)
            rows = order if rows is None else indexing.gather(rows, order, axis)
        assert rows is not None
        return (packed >> (used - id_bits)).astype(np.uint32), rows
