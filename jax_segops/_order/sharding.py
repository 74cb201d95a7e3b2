"""Finds the best k of each block of rows, called the finalists, and then the best k among those."""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.layout import MeshAxes
from jax_segops._core.shapes import splice
from jax_segops._extremum import Winners
from jax_segops._grouping import blocks
from jax_segops._grouping.operands import Operands
from jax_segops._order.operation import TopK

Selector = Callable[[TopK, Operands[Array]], Winners]


def top_k_of_shards(
    select: Selector, shards: MeshAxes, op: TopK, operands: Operands[Array]
) -> Winners:
    """Runs on each device, where the rows are sharded over the mesh axes `shards`."""
    if not shards or op.places(operands) == 0:
        return select(op, operands)
    rows, (own, first_row) = operands.rows, blocks.own_shard(shards, operands)
    local = _from_row(first_row, rows, select(op.keeping(indices=True, values=True), own))
    finalists = (lax.all_gather(x, shards, axis=operands.axis, tiled=True) for x in local)
    return _merge(select, op, operands, *finalists, total_rows=rows * lax.axis_size(shards))


def top_k_of_blocks(select: Selector, count: int, op: TopK, operands: Operands[Array]) -> Winners:
    """Takes `count` blocks of the rows as a batch, which XLA may split over Auto axes."""
    if count == 1 or op.places(operands) == 0:
        return select(op, operands)
    rows = operands.rows
    blocked, first_row = blocks.split_into_blocks(count, operands)
    winners = select(op.keeping(indices=True, values=True), blocked)
    finalists = (
        lax.collapse(x, operands.axis, operands.axis + 2)
        for x in _from_row(first_row, rows // count, winners)
    )
    return _merge(select, op, operands, *finalists, total_rows=rows)


def _from_row(first_row: Array, rows: int, winners: Winners) -> tuple[Array, Array]:
    """Returns the winners' positions among all rows (-1 if empty), and their values as bits."""
    indices = winners["indices"]
    indices = jnp.where(indices < rows, indices + first_row.astype(indices.dtype), -1)
    return indices, ordering.to_bits(winners["values"])


def _merge(
    select: Selector,
    op: TopK,
    operands: Operands[Array],
    rows: Array,
    bits: Array,
    *,
    total_rows: int,
) -> Winners:
    """Picks the best k finalists. They are in block order, so ties still go to the earlier row.

    `rows` and `bits` hold the finalists' positions and values, as `_from_row` returns them.
    """
    shape = splice((1,) * rows.ndim, operands.axis, rows.shape[operands.axis])
    ids = lax.broadcasted_iota(np.int32, shape, operands.axis) % op.places(operands) // op.k
    data = ordering.from_bits(bits, operands.data.dtype)
    finalists = replace(operands, data=data, ids=ids, offsets=None, mask=rows >= 0)
    winners = select(op.keeping(indices=True, values=True), finalists)
    indices = indexing.gather_or_fill(rows, winners["indices"], operands.axis, total_rows)
    return op.wanted(indices, winners["values"])
