"""Work on row blocks, and the exchange that merges their results.

Under Explicit mesh axes a block is a device's shard, and the merge is a collective. Under Auto
axes the layout is unknown, so blocks are a new batch axis, and the partitioner turns the
reduction over that axis into the same collective if the rows turn out to be sharded.
"""

import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, core, lax

from jax_segops import _order, _xla
from jax_segops._operations import Reduction, Search, replace

Local = Callable[..., list[Array]]
Names = tuple[str, ...]


def _first_row(names: Names, rows: int, like: Array) -> Array:
    """The global position of the first of this device's `rows` rows."""
    return lax.axis_index(names).astype(like.dtype) * rows


def _split(x: Array, axis: int, blocks: int) -> Array:
    return x.reshape(replace(x.shape, axis, blocks, x.shape[axis] // blocks))


def _merge_winners(
    op: Reduction,
    indices: Array,
    values: Array,
    rows: int,
    total_rows: int,
    first_row: Array,
    largest: Callable[[Array], Array],
    smallest: Callable[[Array], Array],
) -> list[Array]:
    found = indices < rows
    ranks = jnp.where(found, _order.rank(values, op.smallest), 0)
    candidates = jnp.where(found & (ranks == largest(ranks)), indices + first_row, total_rows)
    winners = smallest(candidates)
    if not op.with_values:
        return [winners]
    # In an empty segment every block "wins", and holds the same value.
    bits = _order.to_bits(values).astype(ranks.dtype)
    return [
        winners,
        _order.from_bits(largest(jnp.where(candidates == winners, bits, 0)), values.dtype),
    ]


def reduce_shards(local: Local, names: Names, op: Reduction, *operands: Array) -> list[Array]:
    if not names:
        return local(op, *operands)
    indices, values = local(op._replace(with_values=True), *operands)
    rows = operands[0].shape[op.axis]
    largest, smallest = (functools.partial(f, axis_name=names) for f in (lax.pmax, lax.pmin))
    total_rows, first_row = rows * lax.axis_size(names), _first_row(names, rows, indices)
    return _merge_winners(op, indices, values, rows, total_rows, first_row, largest, smallest)


def reduce_blocks(local: Local, blocks: int, op: Reduction, *operands: Array) -> list[Array]:
    if blocks == 1:
        return local(op, *operands)
    total_rows = operands[0].shape[op.axis]
    indices, values = local(
        op._replace(axis=op.axis + 1, with_values=True),
        *(_split(x, op.axis, blocks) for x in operands),
    )
    rows = total_rows // blocks
    largest, smallest = (
        functools.partial(f, axis=op.axis, keepdims=True) for f in (jnp.max, jnp.min)
    )
    first_row = lax.broadcasted_iota(indices.dtype, indices.shape, op.axis) * rows
    merged = _merge_winners(op, indices, values, rows, total_rows, first_row, largest, smallest)
    return [x.squeeze(op.axis) for x in merged]


def take_from_shards(names: Names, axis: int, x: Array, indices: Array) -> Array:
    if not names:
        return _xla.take_winners(axis, x, indices)
    local = _xla.take_winners(axis, x, indices - _first_row(names, x.shape[axis], indices))
    total: Array = lax.psum(local, names)
    return total


def put_into_shards(names: Names, axis: int, x: Array, indices: Array, ids: Array) -> Array:
    if names:
        indices = indices - _first_row(names, ids.shape[axis], indices)
    return _xla.put_winners(axis, x, indices, ids)


def _search_blocks(
    local: Local,
    op: Search,
    blocked: Array,
    fill: Array,
    numbers: Array,
    total_blocks: int,
    add_up: Callable[[Array], Array],
) -> list[Array]:
    """Searches blocked[batch..., block, dims...], whose blocks have the global `numbers`."""
    dims, batch = op.dims(blocked), op.batch_shape(blocked)[:-1]
    axis = len(batch)
    size = core.min_dim(op.size, math.prod(dims))
    zeros = jnp.zeros((*op.batch_shape(blocked), op.num_axes), fill.dtype)
    counts, leading, *others = local(op._replace(size=size), blocked, zeros)

    def per_batch(x: Array) -> Array:
        return lax.expand_dims(x, range(axis))

    found = lax.broadcasted_iota(counts.dtype, leading.shape, axis + 1) < counts[..., None]
    leading += jnp.where(found, per_batch(numbers.astype(fill.dtype)[:, None] * dims[0]), 0)

    with _xla.counting_to(math.prod(dims) * total_blocks) as dtype:
        # Entry j of `before` is the number of hits in the blocks before j.
        earlier = per_batch(numbers[:, None] < jnp.arange(total_blocks + 1, dtype=np.int32)[None])
        before = add_up(jnp.where(earlier, counts.astype(dtype)[..., None], 0).sum(axis, dtype))
        starts = jnp.minimum(jnp.take(before, numbers, axis, mode="clip"), op.size)
        dimensions = lax.ScatterDimensionNumbers(
            update_window_dims=(axis + 1,),
            inserted_window_dims=(),
            scatter_dims_to_operand_dims=(axis,),
            operand_batching_dims=tuple(range(axis)),
            scatter_indices_batching_dims=tuple(range(axis)),
        )

        # A block's padding is zero, so it may overlap the next block's hits.
        def place(coordinates: Array) -> Array:
            room = jnp.zeros((*batch, op.size + size), fill.dtype)
            placed = lax.scatter_add(room, starts[..., None], coordinates, dimensions, mode="clip")
            return add_up(lax.slice_in_dim(placed, 0, op.size, axis=axis))

        return _xla.pad_coordinates(
            op, before[..., -1], [place(c) for c in (leading, *others)], fill
        )


def search_shards(local: Local, names: Names, op: Search, array: Array, fill: Array) -> list[Array]:
    if not names:
        return local(op, array, fill)
    blocked = _split(array, array.ndim - op.num_axes, 1)
    numbers, add_up = lax.axis_index(names)[None], functools.partial(lax.psum, axis_name=names)
    return _search_blocks(local, op, blocked, fill, numbers, lax.axis_size(names), add_up)


def search_blocks(local: Local, blocks: int, op: Search, array: Array, fill: Array) -> list[Array]:
    if blocks == 1:
        return local(op, array, fill)
    blocked = _split(array, array.ndim - op.num_axes, blocks)
    numbers = jnp.arange(blocks, dtype=np.int32)
    return _search_blocks(local, op, blocked, fill, numbers, blocks, lambda x: x)
