"""Searches blocks of the leading axis separately, and joins their hits.

Under Explicit mesh axes a block is a device's shard, and the join is a collective. Under Auto axes
the layout is unknown, so blocks are a new batch axis, and the partitioner turns the sums over that
axis into the same collective if the rows turn out to be sharded.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.layout import MeshAxes
from jax_segops._core.shapes import counting_to
from jax_segops._core.unstable import min_dim
from jax_segops._nonzero import plain
from jax_segops._nonzero.operation import Hits, Operands, Search

Searcher = Callable[[Search, Operands[Array]], Hits[Array]]


class _Blocks(NamedTuple):
    total: int
    # The numbers of the blocks that this device searches, in ascending order.
    numbers: Array
    # Sums an array over the devices that hold the blocks.
    add_up: Callable[[Array], Array]


def search_shards(
    search: Searcher, shards: MeshAxes, op: Search, operands: Operands[Array]
) -> Hits[Array]:
    """Runs on each device, where the leading axis is sharded over the mesh axes `shards`."""
    if not shards:
        return search(op, operands)
    add_up = functools.partial(lax.psum, axis_name=shards)
    blocks = _Blocks(lax.axis_size(shards), lax.axis_index(shards)[None], add_up)
    return _search_and_join(search, blocks, op, operands)


def search_blocks(
    search: Searcher, count: int, op: Search, operands: Operands[Array]
) -> Hits[Array]:
    """Searches `count` blocks as a batch, which XLA may split over Auto axes."""
    if count == 1:
        return search(op, operands)
    blocks = _Blocks(count, jnp.arange(count, dtype=np.int32), lambda x: x)
    return _search_and_join(search, blocks, op, operands)


def _search_and_join(
    search: Searcher, blocks: _Blocks, op: Search, operands: Operands[Array]
) -> Hits[Array]:
    batch, index_dtype = op.batch_shape(operands.array), operands.fill.dtype
    block_axis = len(batch)
    blocked = indexing.split_axis(operands.array, block_axis, len(blocks.numbers))
    dims = op.dims(blocked)
    size = min_dim(op.size, math.prod(dims))
    zeros = jnp.zeros((*op.batch_shape(blocked), op.num_axes), index_dtype)
    counts, (leading, *others) = search(op._replace(size=size), Operands(blocked, zeros))

    def per_batch(x: Array) -> Array:
        return lax.expand_dims(x, range(block_axis))

    is_hit = lax.broadcasted_iota(index_dtype, leading.shape, block_axis + 1) < counts[..., None]
    first_rows = blocks.numbers.astype(index_dtype)[:, None] * dims[0]
    leading += jnp.where(is_hit, per_batch(first_rows), 0)

    with counting_to(math.prod(dims) * blocks.total) as dtype:
        # Entry j of `hits_before` is the number of hits in the blocks before j.
        is_before = blocks.numbers[:, None] < jnp.arange(blocks.total + 1, dtype=np.int32)[None]
        shares = jnp.where(per_batch(is_before), counts.astype(dtype)[..., None], 0)
        hits_before = blocks.add_up(shares.sum(block_axis, dtype))
        starts = jnp.minimum(
            jnp.take(hits_before, blocks.numbers, block_axis, mode="clip"), op.size
        )
        dimensions = lax.ScatterDimensionNumbers(
            update_window_dims=(block_axis + 1,),
            inserted_window_dims=(),
            scatter_dims_to_operand_dims=(block_axis,),
            operand_batching_dims=tuple(range(block_axis)),
            scatter_indices_batching_dims=tuple(range(block_axis)),
        )

        # Adds each block's list of coordinates into the result, starting where the hits of the
        # earlier blocks end. A list is padded with zeros, so overlapping the next does no harm.
        def join(coordinates: Array) -> Array:
            room = jnp.zeros((*batch, op.size + size), index_dtype)
            placed = lax.scatter_add(room, starts[..., None], coordinates, dimensions, mode="clip")
            return blocks.add_up(lax.slice_in_dim(placed, 0, op.size, axis=block_axis))

        joined = Hits(hits_before[..., -1], tuple(map(join, (leading, *others))))
        return plain.pad(op, joined, operands.fill)
