"""Finds the best k of each block of rows, called the finalists, and then the best k among those."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.layout import MeshAxes
from jax_segops._core.shapes import replace
from jax_segops._extremum import Winners
from jax_segops._grouping import blocks
from jax_segops._grouping.operands import Operands
from jax_segops._order.operation import TopK

Selector = Callable[[TopK, Operands[Array]], Winners[Array]]


def top_k_of_shards(
    select: Selector, shards: MeshAxes, op: TopK, operands: Operands[Array]
) -> Winners[Array]:
    """Runs on each device, where the rows are sharded over the mesh axes `shards`."""
    if not shards or op.places == 0:
        return select(op, operands)
    rows = operands.rows(op.reduction)
    first_row = blocks.first_row_of_shard(shards, rows)
    own = operands._replace(offsets=blocks.offsets_from(first_row, operands.offsets))
    local = _from_row(first_row, rows, select(op.keeping(indices=True, values=True), own))
    finalists = (lax.all_gather(x, shards, axis=op.axis, tiled=True) for x in local)
    return _merge(select, op, operands, *finalists, total_rows=rows * lax.axis_size(shards))


def top_k_of_blocks(
    select: Selector, count: int, op: TopK, operands: Operands[Array]
) -> Winners[Array]:
    """Takes `count` blocks of the rows as a batch, which XLA may split over Auto axes."""
    if count == 1 or op.places == 0:
        return select(op, operands)
    rows = operands.rows(op.reduction)
    blocked, first_row = blocks.split_into_blocks(
        count, op.axis, rows, operands, operands.without_row_axis()
    )
    winners = select(op.along(op.axis + 1).keeping(indices=True, values=True), blocked)
    finalists = (
        lax.collapse(x, op.axis, op.axis + 2) for x in _from_row(first_row, rows // count, winners)
    )
    return _merge(select, op, operands, *finalists, total_rows=rows)


def _from_row(first_row: Array, rows: int, winners: Winners[Array]) -> tuple[Array, Array]:
    """Returns the winners' positions among all rows (-1 if empty), and their values as bits."""
    indices, values = winners
    assert indices is not None
    assert values is not None
    indices = jnp.where(indices < rows, indices + first_row.astype(indices.dtype), -1)
    return indices, ordering.to_bits(values)


def _merge(
    select: Selector,
    op: TopK,
    operands: Operands[Array],
    rows: Array,
    bits: Array,
    *,
    total_rows: int,
) -> Winners[Array]:
    """Picks the best k finalists. They are in block order, so ties still go to the earlier row.

    `rows` and `bits` hold the finalists' positions and values, as `_from_row` returns them.
    """
    shape = replace((1,) * rows.ndim, op.axis, rows.shape[op.axis])
    ids = lax.broadcasted_iota(np.int32, shape, op.axis) % op.places // op.k
    data = ordering.from_bits(bits, operands.data.dtype)
    finalists = Operands(data, ids, mask=rows >= 0, fill=operands.fill)
    indices, values = select(op.keeping(indices=True, values=op.reduction.with_values), finalists)
    assert indices is not None
    indices = indexing.gather_or_fill(rows, indices, op.axis, total_rows)
    return Winners(indices if op.reduction.with_indices else None, values)
