"""Top-k and rank in plain JAX, for any platform, with the same results as the kernels."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import splice
from jax_segops._extremum.plain import empty_bits, find_indices
from jax_segops._extremum.plan import Reduction, Winners
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands
from jax_segops._order.plan import NO_RANK, Order, OrderPlan, TopK

_SIGN, _FLOAT32 = np.uint32(1 << 31), np.dtype(np.float32)


class _Sorted(NamedTuple):
    """The rows, sorted by segment and then best first. Dropped rows come last, with `NO_RANK`."""

    rows: Array
    ids: Array
    ranks: Array


def order(plan: OrderPlan, op: Order, operands: Operands[Array]) -> dict[str, Array]:
    """Returns the ranks, or the indices of the best `k` rows of each segment."""
    if plan.method == "ranks" or not isinstance(op, TopK):
        return {"ranks": _rank(op, operands, plan.packs_keys)}
    return {"indices": _top_k(plan, op, operands).astype(op.index_dtype)}


def _rank(op: Order, operands: Operands[Array], pack_keys: bool) -> Array:
    shape, dtype = operands.shape, op.index_dtype
    if 0 in shape or operands.num_segments == 0:
        return jnp.full(shape, NO_RANK, dtype)
    rows, _, ranks = _sort(op, operands, not op.by_position, pack_keys)
    return indexing.scatter(
        lax.scatter_add, ranks, rows, operands.axis, shape[operands.axis]
    ).astype(dtype)


def _top_k(plan: OrderPlan, op: TopK, operands: Operands[Array]) -> Array:
    if 0 in operands.shape or op.places(operands) == 0:
        return jnp.full(operands.shape_with(op.places(operands)), operands.rows)
    if plan.method == "rounds":
        return _take_out_winners(op, operands, plan.packs_keys)
    if plan.method == "sort":
        rows, ids, ranks = _sort(op, operands, True, plan.packs_keys)
        return _put_in_places(op, operands, rows, ids, ranks, jnp.asarray(operands.rows, np.int32))
    return _select(op, operands, as_floats=plan.method == "select floats")


def _select(op: TopK, operands: Operands[Array], *, as_floats: bool) -> Array:
    """The top-k of a whole axis, which is `lax.top_k` of the scores."""
    shape, rows = operands.shape, operands.rows
    data, mask = membership.rows_and_mask(operands, skip_nan=op.skip_nan)
    scores = ordering.score(data, op.smallest)
    scores = jnp.broadcast_to(scores if mask is None else jnp.where(mask, scores, 0), shape)
    keys, k = scores, min(op.k, rows)
    if as_floats:  # These are the floats that have the order of the scores.
        keys = ordering.from_bits(jnp.where(scores >= _SIGN, scores ^ _SIGN, ~scores), _FLOAT32)
    _, indices = lax.top_k(keys, k, axis=operands.axis)
    if mask is not None:
        indices = jnp.where(indexing.gather(scores, indices, operands.axis) == 0, rows, indices)
    widths = [(0, max(op.k - rows, 0) * (d == operands.axis)) for d in range(len(shape))]
    return jnp.pad(indices, widths, constant_values=rows)


def top_k_of_ranks(op: TopK, operands: Operands[Array], ranks: Array) -> Winners:
    """Fills the results as if all places were empty, and then writes each row to its place."""
    shape = operands.shape
    ids, ranks = membership.segment_ids(operands), ranks.astype(np.int32)
    rows = lax.broadcasted_iota(op.index_dtype, shape, operands.axis)
    indices = _put_in_places(op, operands, rows, ids, ranks, jnp.asarray(operands.rows, rows.dtype))
    bits = ordering.to_bits(operands.data)
    bits = _put_in_places(op, operands, bits, ids, ranks, empty_bits(op, operands))
    return op.wanted(indices, ordering.from_bits(bits, operands.data.dtype))


def _put_in_places(
    op: TopK, operands: Operands[Array], x: Array, ids: Array, ranks: Array, empty: Array
) -> Array:
    places = jnp.where(ranks < op.k, ids * op.k + ranks, -1)
    return indexing.scatter(lax.scatter, x, places, operands.axis, op.places(operands), empty)


def _take_out_winners(op: TopK, operands: Operands[Array], pack_keys: bool) -> Array:
    shape = operands.shape

    def take_out(ids: Array, _: None) -> tuple[Array, Array]:
        rest = membership.with_ids(operands, ids)
        winners = find_indices(op, rest, pack_keys)
        return indexing.scatter_into(
            ids, lax.scatter_min, jnp.full_like(winners, -1, np.int32), winners, operands.axis
        ), winners

    ids = jnp.broadcast_to(membership.segment_ids(operands), shape)
    _, winners = lax.scan(take_out, ids, length=op.k)
    return jnp.moveaxis(winners, 0, operands.axis + 1).reshape(
        splice(shape, operands.axis, op.places(operands))
    )


def _sort(op: Reduction, operands: Operands[Array], by_value: bool, pack_keys: bool) -> _Sorted:
    shape, dropped = operands.shape, operands.num_segments
    ids = membership.segment_ids(operands)
    data, mask = membership.rows_and_mask(operands, skip_nan=op.skip_nan)
    takes_part = indexing.is_in_range(ids, dropped)
    ids = jnp.where(takes_part if mask is None else takes_part & mask, ids, dropped)
    keys = [jnp.broadcast_to(ids, shape).astype(np.uint32)]
    if by_value:
        keys.append(jnp.broadcast_to(~ordering.score(data, op.smallest), shape))
    positions = lax.broadcasted_iota(np.int32, shape, operands.axis)
    if pack_keys:
        ids, rows = _sort_packed(keys, int(dropped).bit_length(), operands.axis)
    else:
        ids, *_, rows = lax.sort((*keys, positions), operands.axis, num_keys=len(keys))
    ids = ids.astype(np.int32)
    is_first = ids != jnp.roll(ids, 1, operands.axis)
    padded = indexing.not_empty(jnp.where(is_first, positions, 0), operands.axis)
    starts = lax.slice_in_dim(
        lax.cummax(padded, operands.axis), 0, shape[operands.axis], axis=operands.axis
    )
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
