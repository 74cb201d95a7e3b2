"""Reduces blocks of rows apart, and merges their winners.

Under Explicit mesh axes a block is a device's shard, and the merge is a collective. Under Auto
axes the layout is unknown, so blocks are a new batch axis, and the partitioner turns the
reduction over that axis into the same collective if the rows turn out to be sharded.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.layout import MeshAxes
from jax_segops._segment import plain
from jax_segops._segment.operation import Operands, Reduction, Route, Winners

Reducer = Callable[[Reduction, Operands[Array]], Winners[Array]]


class _Blocks(NamedTuple):
    """`count` blocks of `rows` rows each."""

    count: int
    rows: int
    # The position of a block's first row among all rows.
    first_row: Array
    # These reduce over all blocks.
    largest: Callable[[Array], Array]
    smallest: Callable[[Array], Array]


def _merge(op: Reduction, blocks: _Blocks, local: Winners[Array]) -> Winners[Array]:
    """The best score of any block, and then the first row that has it."""
    assert local.values is not None
    found = local.indices < blocks.rows
    scores = jnp.where(found, ordering.score(local.values, op.smallest), 0)
    is_best = found & (scores == blocks.largest(scores))
    candidates = jnp.where(is_best, local.indices + blocks.first_row, blocks.count * blocks.rows)
    indices = blocks.smallest(candidates)
    if not op.with_values:
        return Winners(indices, None)
    # In an empty segment every block "wins", and holds the same value.
    bits = jnp.where(candidates == indices, ordering.to_bits(local.values).astype(scores.dtype), 0)
    return Winners(indices, ordering.from_bits(blocks.largest(bits), local.values.dtype))


def _first_row(op: Reduction, shards: MeshAxes, rows: int) -> Array:
    return lax.axis_index(shards).astype(op.index_dtype) * rows


def reduce_shards(
    reduce: Reducer, shards: MeshAxes, op: Reduction, operands: Operands[Array]
) -> Winners[Array]:
    """Runs on each device, where the rows are sharded over the mesh axes `shards`."""
    if not shards:
        return reduce(op, operands)
    blocks = _Blocks(
        count=lax.axis_size(shards),
        rows=operands.rows(op),
        first_row=_first_row(op, shards, operands.rows(op)),
        largest=functools.partial(lax.pmax, axis_name=shards),
        smallest=functools.partial(lax.pmin, axis_name=shards),
    )
    return _merge(op, blocks, reduce(op._replace(with_values=True), operands))


def reduce_blocks(
    reduce: Reducer, count: int, op: Reduction, operands: Operands[Array]
) -> Winners[Array]:
    """Reduces `count` blocks of the rows as a batch, which XLA may split over Auto axes."""
    if count == 1:
        return reduce(op, operands)
    rows = operands.rows(op) // count
    blocked = jax.tree.map(lambda x: indexing.split_axis(x, op.axis, count), operands)
    local = reduce(op._replace(axis=op.axis + 1, with_values=True), blocked)
    blocks = _Blocks(
        count=count,
        rows=rows,
        first_row=lax.broadcasted_iota(op.index_dtype, local.indices.shape, op.axis) * rows,
        largest=functools.partial(jnp.max, axis=op.axis, keepdims=True),
        smallest=functools.partial(jnp.min, axis=op.axis, keepdims=True),
    )
    merged: Winners[Array] = jax.tree.map(lambda x: x.squeeze(op.axis), _merge(op, blocks, local))
    return merged


def take_from_shards(shards: MeshAxes, op: Reduction, route: Route[Array]) -> Array:
    """Each winner's `x`. Only the device that holds it adds anything to the sum."""
    if not shards:
        return indexing.gather_or_fill(route.x, route.indices, op.axis)
    indices = route.indices - _first_row(op, shards, route.x.shape[op.axis])
    total: Array = lax.psum(indexing.gather_or_fill(route.x, indices, op.axis), shards)
    return total


def put_into_shards(shards: MeshAxes, op: Reduction, route: Route[Array]) -> Array:
    if shards:
        first_row = _first_row(op, shards, route.ids.shape[op.axis])
        route = route._replace(indices=route.indices - first_row)
    return plain.put_winners(op, route)
