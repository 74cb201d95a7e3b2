"""Reduces blocks of rows separately, and merges their winners.

Under Explicit mesh axes the merge is a collective. Under Auto axes it is a reduction over the axis
of the blocks, which XLA turns into the same collective if the rows turn out to be sharded.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import ordering
from jax_segops._core.layout import MeshAxes
from jax_segops._extremum import gradient
from jax_segops._extremum.operation import DerivativeOp, DerivativeOperands, Reduction, Winners
from jax_segops._grouping.blocks import first_row_of_shard, offsets_from, split_into_blocks
from jax_segops._grouping.operands import Operands

Reducer = Callable[[Reduction, Operands[Array]], Winners[Array]]


class _Blocks(NamedTuple):
    """`total` blocks of `rows` rows each."""

    total: int
    rows: int
    # The position of a block's first row among all rows.
    first_row: Array
    # These reduce over all blocks.
    largest: Callable[[Array], Array]
    smallest: Callable[[Array], Array]


def _merge(op: Reduction, blocks: _Blocks, local: Winners[Array]) -> Winners[Array]:
    """Merges the blocks' winners: finds the best score, and then the first row that has it."""
    assert local.indices is not None
    assert local.values is not None
    found = local.indices < blocks.rows
    scores = jnp.where(found, ordering.score(local.values, op.smallest), 0)
    is_best = found & (scores == blocks.largest(scores))
    candidates = jnp.where(is_best, local.indices + blocks.first_row, blocks.total * blocks.rows)
    indices = blocks.smallest(candidates)
    if not op.with_values:
        return Winners(indices, None)
    # For an empty segment all blocks match here. That is harmless, as they hold the same value.
    bits = jnp.where(candidates == indices, ordering.to_bits(local.values).astype(scores.dtype), 0)
    values = ordering.from_bits(blocks.largest(bits), local.values.dtype)
    return Winners(indices if op.with_indices else None, values)


def reduce_shards(
    reduce: Reducer, shards: MeshAxes, op: Reduction, operands: Operands[Array]
) -> Winners[Array]:
    """Runs on each device, where the rows are sharded over the mesh axes `shards`."""
    if not shards:
        return reduce(op, operands)
    blocks = _Blocks(
        total=lax.axis_size(shards),
        rows=operands.rows(op),
        first_row=first_row_of_shard(shards, operands.rows(op)).astype(op.index_dtype),
        largest=functools.partial(lax.pmax, axis_name=shards),
        smallest=functools.partial(lax.pmin, axis_name=shards),
    )
    own = operands._replace(offsets=offsets_from(blocks.first_row, operands.offsets))
    return _merge(op, blocks, reduce(op._replace(with_indices=True, with_values=True), own))


def reduce_blocks(
    reduce: Reducer, count: int, op: Reduction, operands: Operands[Array]
) -> Winners[Array]:
    """Reduces `count` blocks of the rows as a batch, which XLA may split over Auto axes."""
    if count == 1:
        return reduce(op, operands)
    blocked, first_row = split_into_blocks(
        count, op.axis, operands.rows(op), operands, operands.without_row_axis()
    )
    local = reduce(op._replace(axis=op.axis + 1, with_indices=True, with_values=True), blocked)
    blocks = _Blocks(
        total=count,
        rows=operands.rows(op) // count,
        first_row=first_row.astype(op.index_dtype),
        largest=functools.partial(jnp.max, axis=op.axis, keepdims=True),
        smallest=functools.partial(jnp.min, axis=op.axis, keepdims=True),
    )
    merged: Winners[Array] = jax.tree.map(lambda x: x.squeeze(op.axis), _merge(op, blocks, local))
    return merged


def _own_part(
    shards: MeshAxes, op: DerivativeOp, operands: DerivativeOperands[Array]
) -> tuple[DerivativeOp, DerivativeOperands[Array]]:
    """Renumbers the rows from this device's first, so winners on other devices are out of range.

    The offsets are shifted in the same way.
    """
    if operands.take is None:
        op = op._replace(data_rows=op.data_rows // lax.axis_size(shards))
    first_row = first_row_of_shard(
        shards, op.data_rows if operands.take is None else operands.take.shape[op.axis]
    )
    indices = operands.indices - first_row.astype(operands.indices.dtype)
    return op, operands._replace(indices=indices, offsets=offsets_from(first_row, operands.offsets))


def take_from_shards(
    shards: MeshAxes, op: DerivativeOp, operands: DerivativeOperands[Array]
) -> Array:
    if not shards:
        return gradient.take_winners(op, operands)
    total: Array = lax.psum(gradient.take_winners(*_own_part(shards, op, operands)), shards)
    return total


def put_into_shards(
    put: Callable[[DerivativeOp, DerivativeOperands[Array]], Array],
    shards: MeshAxes,
    op: DerivativeOp,
    operands: DerivativeOperands[Array],
) -> Array:
    if not shards:
        return put(op, operands)
    own = put(*_own_part(shards, op, operands))
    # With `take`, any device may have something for any row of the data.
    return own if operands.take is None else lax.psum(own, shards)
