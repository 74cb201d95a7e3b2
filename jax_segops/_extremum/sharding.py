"""Reduces blocks of rows separately, and merges their winners.

Under Explicit mesh axes the merge is a collective. Under Auto axes it is a reduction over the axis
of the blocks, which XLA turns into the same collective if the rows turn out to be sharded.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import ordering
from jax_segops._core.layout import MeshAxes
from jax_segops._extremum.operation import Reduction, Winners
from jax_segops._grouping.blocks import own_shard, split_into_blocks
from jax_segops._grouping.operands import Operands

Reducer = Callable[[Reduction, Operands[Array]], Winners]


class _Blocks(NamedTuple):
    """`total` blocks of `rows` rows each."""

    total: int
    rows: int
    # The position of a block's first row among all rows.
    first_row: Array
    # These reduce over all blocks.
    largest: Callable[[Array], Array]
    smallest: Callable[[Array], Array]


def _merge(op: Reduction, blocks: _Blocks, local: Winners) -> Winners:
    """Merges the blocks' winners: finds the best score, and then the first row that has it."""
    found = local["indices"] < blocks.rows
    scores = jnp.where(found, ordering.score(local["values"], op.smallest), 0)
    is_best = found & (scores == blocks.largest(scores))
    candidates = jnp.where(is_best, local["indices"] + blocks.first_row, blocks.total * blocks.rows)
    indices = blocks.smallest(candidates)
    # For an empty segment all blocks match here. That is harmless, as they hold the same value.
    bits = jnp.where(
        candidates == indices, ordering.to_bits(local["values"]).astype(scores.dtype), 0
    )
    values = ordering.from_bits(blocks.largest(bits), local["values"].dtype)
    return op.wanted(indices, values)


def reduce_shards(
    reduce: Reducer, shards: MeshAxes, op: Reduction, operands: Operands[Array]
) -> Winners:
    """Runs on each device, where the rows are sharded over the mesh axes `shards`."""
    if not shards:
        return reduce(op, operands)
    own, first_row = own_shard(shards, operands)
    blocks = _Blocks(
        total=lax.axis_size(shards),
        rows=operands.rows,
        first_row=first_row.astype(op.index_dtype),
        largest=functools.partial(lax.pmax, axis_name=shards),
        smallest=functools.partial(lax.pmin, axis_name=shards),
    )
    return _merge(op, blocks, reduce(op.keeping(indices=True, values=True), own))


def reduce_blocks(reduce: Reducer, count: int, op: Reduction, operands: Operands[Array]) -> Winners:
    """Reduces `count` blocks of the rows as a batch, which XLA may split over Auto axes."""
    if count == 1:
        return reduce(op, operands)
    blocked, first_row = split_into_blocks(count, operands)
    local = reduce(op.keeping(indices=True, values=True), blocked)
    blocks = _Blocks(
        total=count,
        rows=operands.rows // count,
        first_row=first_row.astype(op.index_dtype),
        largest=functools.partial(jnp.max, axis=operands.axis, keepdims=True),
        smallest=functools.partial(jnp.min, axis=operands.axis, keepdims=True),
    )
    return {name: x.squeeze(operands.axis) for name, x in _merge(op, blocks, local).items()}
