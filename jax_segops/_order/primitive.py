"""The primitives and their kernels. The rules for `vmap` and derivatives are a reduction's."""

import functools
from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.primitive import LoweringContext, NamedPrimitive
from jax_segops._core.shapes import ShapedArray, splice
from jax_segops._dispatch import Kernels
from jax_segops._extremum.plain import winners_at
from jax_segops._extremum.plan import Winners
from jax_segops._extremum.primitive import call_kernel, drop_unused, winner_types, winners_jvp
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, batch, result_type
from jax_segops._grouping.restating import Blocks, Ways, cut, own_shard
from jax_segops._order import plain
from jax_segops._order.plan import Order, OrderPlan, TopK, plan


def _with_kernels(
    kernels: Kernels, plan: OrderPlan, op: Order, operands: Operands[Array]
) -> Winners:
    """Returns the ranks, or the indices of the best `k` rows of each segment."""
    columns = replace(operands, data=ordering.widen(operands.data), fill=None)
    if not operands.has_segments:
        others = splice(range(operands.data.ndim), operands.axis)
        columns = replace(
            columns, offsets=lax.expand_dims(jnp.array([0, operands.rows], "i4"), others)
        )
    matrices = Matrices(kernels, columns)
    if plan.method == "ranks" or not isinstance(op, TopK):
        options = op.kernel_options | {
            "segments": operands.num_segments,
            "by_position": op.by_position,
        }
        results = {"ranks": (operands.shape, op.index_dtype)}
        return matrices.call("segment_rank", matrices.of_operands("data"), results, options)
    if op.k == 1:
        return call_kernel(kernels, op.keeping(values=False), columns)
    results = {"indices": ((*matrices.batch, operands.num_segments, op.k), op.index_dtype)}
    found = matrices.call("segment_top_k", matrices.of_operands("data"), results, op.kernel_options)
    return {"indices": found["indices"].reshape(*matrices.batch, op.places(operands))}


_WAYS = Ways(plan, _with_kernels, plain.order)


def _lower_rank(context: LoweringContext, op: Order, operands: Operands[Array]) -> Array:
    return _WAYS.run(context, op, membership.with_rows_built(operands))["ranks"]


def _lower_top_k(context: LoweringContext, op: TopK, operands: Operands[Array]) -> Winners:
    def select(op: TopK, operands: Operands[Array]) -> Winners:
        found = _WAYS.run(context, op, operands)
        if "ranks" in found:
            return plain.top_k_of_ranks(op, operands, found["ranks"])
        return winners_at(op, operands, found["indices"])

    def in_blocks(op: TopK, operands: Operands[Array]) -> Winners:
        pays = context.row_blocks_pay(operands.rows, op.places(operands))
        count = context.row_blocks(operands.rows) if pays and not context.is_partly_manual else 1
        return _best_of_blocks(select, op, operands, cut(count, operands))

    shard = own_shard(context, operands)
    shard = shard._replace(operands=membership.with_rows_built(shard.operands))
    return _best_of_blocks(in_blocks, op, shard.operands, shard)


def _best_of_blocks(
    select: Callable[[TopK, Operands[Array]], Winners],
    op: TopK,
    operands: Operands[Array],
    blocks: Blocks[Operands[Array]],
) -> Winners:
    """Finds the best k of each block, called the finalists, and then the best k among those.

    The finalists are in the order of the blocks, so ties still go to the earlier row.
    """
    if blocks.total == 1 or op.places(operands) == 0:
        return select(op, operands)
    axis, rows, both = operands.axis, blocks.operands.rows, op.keeping(indices=True, values=True)
    local = select(both, blocks.operands)
    positions = local["indices"] + jnp.asarray(blocks.first_row, op.index_dtype)
    positions = blocks.end_to_end(jnp.where(local["indices"] < rows, positions, -1))
    data = ordering.move_exactly(blocks.end_to_end, local["values"])
    finalists = replace(operands, data=data, mask=positions >= 0)
    if operands.has_segments:
        shape = splice((1,) * data.ndim, axis, data.shape[axis])
        ids = lax.broadcasted_iota(np.int32, shape, axis) % op.places(operands) // op.k
        finalists = membership.with_ids(finalists, ids)
    winners = select(both, finalists)
    indices = indexing.gather_or_fill(positions, winners["indices"], axis, blocks.total * rows)
    return op.wanted(indices, winners["values"])


def _top_k_types(op: TopK, operands: Operands[ShapedArray]) -> object:
    return winner_types(op, replace(operands, num_segments=op.places(operands)))


def _top_k_jvp(op: TopK, primals: Operands[Array], tangents: Operands[Array]) -> object:
    # To the derivative, each place is a segment with one winner. No ids describe such segments.
    places = replace(primals, num_segments=op.places(primals), ids=None, offsets=None, lengths=None)
    return winners_jvp(lambda op: top_k_p.bind(op, primals), op, places, tangents)


def _rank_type(op: Order, operands: Operands[ShapedArray]) -> ShapedArray:
    ranks: ShapedArray = result_type(operands, operands.rows).update(dtype=op.index_dtype)
    return ranks


top_k_p = NamedPrimitive("segment_top_k", _top_k_types, _lower_top_k)
top_k_p.def_batching(functools.partial(batch, top_k_p))
top_k_p.def_dead_code_rule(drop_unused)
top_k_p.def_jvp(_top_k_jvp)

rank_p = NamedPrimitive("segment_rank", _rank_type, _lower_rank)
rank_p.def_batching(functools.partial(batch, rank_p))
