"""The operations in plain JAX, for any platform, with the same results as the kernels."""

import contextlib
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops import _order
from jax_segops._operations import (
    DType,
    Reduction,
    Search,
    broadcast_along,
    broadcast_shape,
    exceeds_int32,
)


def segment_reduce(
    op: Reduction, data: Array, ids: Array, mask: Array | None = None, *, pack_keys: bool
) -> list[Array]:
    """`pack_keys` asks for one scatter of 64-bit keys where values fit, and not two of 32 bits."""
    operands = [data, ids] if mask is None else [data, ids, mask]
    shape, result_shape = broadcast_shape(operands), op.result_shape(operands)
    if 0 in shape or 0 in result_shape:
        indices = jnp.full(result_shape, shape[op.axis], op.index_dtype)
    else:
        if op.skip_nan and _order.is_float(data.dtype):
            mask = ~_order.is_nan(data) if mask is None else mask & ~_order.is_nan(data)
        indices = _find_winners(op, shape, data, ids, mask, pack_keys).astype(op.index_dtype)
    return [indices, winning_values(op, data, indices)] if op.with_values else [indices]


def _find_winners(
    op: Reduction,
    shape: tuple[int, ...],
    data: Array,
    ids: Array,
    mask: Array | None,
    pack_keys: bool,
) -> Array:
    if op.clip_ids:
        ids = jnp.clip(ids, 0, op.num_segments - 1).astype(np.int32)
    elif ids.dtype != np.int32:  # Clamped before they are narrowed, so that none wraps into range.
        ids = jnp.clip(ids, -1, op.num_segments).astype(np.int32)
    ranks = _order.rank(data, op.smallest)
    inverted_rows = ~lax.broadcasted_iota(np.uint32, shape, op.axis)

    def best(keys: Array) -> Array:
        keys = keys if mask is None else jnp.where(mask, keys, 0)
        return _scatter_max(op.axis, op.num_segments, jnp.broadcast_to(keys, shape), ids)

    if ranks.dtype == np.uint64 or not pack_keys:
        # The barrier makes XLA rank the data again, which is cheaper than keeping the ranks.
        top, data = lax.optimization_barrier((best(ranks), data))
        is_top = _order.rank(data, op.smallest) == _gather(top, ids, op.axis)
        winners = best(jnp.where(is_top, inverted_rows, 0))
    else:
        with jax.enable_x64(True):
            keys = ranks.astype(np.uint64) << 32 | inverted_rows.astype(np.uint64)
            winners = best(keys).astype(np.uint32)
    return jnp.minimum(~winners, jnp.asarray(shape[op.axis], np.uint32))


def _scatter_max(axis: int, size: int, keys: Array, ids: Array) -> Array:
    """Scatters into zeros. Reshapes nothing, so that the partitioner can keep any axis sharded."""
    shared = tuple(d for d in range(ids.ndim) if d != axis and ids.shape[d] == 1)
    own = [d for d in range(ids.ndim) if d not in shared]
    batch = tuple(d for d in own if d != axis)
    dimensions = lax.ScatterDimensionNumbers(
        update_window_dims=shared,
        inserted_window_dims=(axis,),
        scatter_dims_to_operand_dims=(axis,),
        operand_batching_dims=batch,
        scatter_indices_batching_dims=tuple(own.index(d) for d in batch),
    )
    table = not_empty(jnp.zeros(broadcast_along(axis, size, [keys]), keys.dtype), axis)
    table = lax.scatter_max(
        table, lax.squeeze(ids, shared)[..., None], keys, dimensions, mode="drop"
    )
    return lax.slice_in_dim(table, 0, size, axis=axis)


def not_empty(x: Array, axis: int) -> Array:
    """Pads an axis that is empty, or that is symbolic and may be, since none can be indexed."""
    missing = jax.core.max_dim(1 - x.shape[axis], 0)
    if missing == 0:
        return x
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, int(d == axis), 0) for d in range(x.ndim)])


def _gather(x: Array, indices: Array, axis: int) -> Array:
    """`jnp.take_along_axis` with clipping, which also takes symbolic sizes that may be zero."""
    x = not_empty(x, axis)
    whole = tuple(d for d in range(x.ndim) if d != axis and indices.shape[d] == 1)
    own = [d for d in range(x.ndim) if d not in whole]
    batch = tuple(d for d in own if d != axis and x.shape[d] != 1)
    dimensions = lax.GatherDimensionNumbers(
        offset_dims=whole,
        collapsed_slice_dims=tuple(d for d in own if d not in batch),
        start_index_map=(axis,),
        operand_batching_dims=batch,
        start_indices_batching_dims=tuple(own.index(d) for d in batch),
    )
    sizes = [n if d in whole else jax.core.min_dim(n, 1) for d, n in enumerate(x.shape)]
    return lax.gather(x, lax.squeeze(indices, whole)[..., None], dimensions, sizes, mode="clip")


def winning_values(op: Reduction, data: Array, indices: Array) -> Array:
    empty = _order.empty_bits(data.dtype, op.smallest)
    return _order.from_bits(take_winners(op.axis, _order.to_bits(data), indices, empty), data.dtype)


def take_winners(axis: int, x: Array, indices: Array, fill: ArrayLike = 0) -> Array:
    """`x` at `indices` along `axis`, and `fill` where those are out of range."""
    rows, filler = x.shape[axis], jnp.asarray(fill, x.dtype)
    if x.size == 0 or indices.size == 0:
        return jnp.full(broadcast_along(axis, indices.shape[axis], [x, indices]), filler)
    taken = _gather(x, indices, axis)
    return jnp.where((indices >= 0) & (indices < rows), taken, filler)


def put_winners(axis: int, x: Array, indices: Array, ids: Array) -> Array:
    """The transpose of `take_winners`. Each row looks up its segment, which beats a scatter."""
    shape = broadcast_along(axis, ids.shape[axis], [x, indices, ids])
    if x.size == 0 or 0 in shape:
        return jnp.zeros(shape, x.dtype)
    # A dropped row won nowhere, so it may look at any segment.
    ids = jnp.clip(ids, 0, x.shape[axis] - 1)
    winners, updates = (_gather(t, ids, axis) for t in (indices, x))
    won = winners == lax.broadcasted_iota(indices.dtype, shape, axis)
    return jnp.where(won, updates, jnp.zeros((), x.dtype))


@contextlib.contextmanager
def counting_to(limit: int) -> Iterator[DType]:
    """Gives an integer type that holds `limit`, whether or not x64 is on."""
    with jax.enable_x64(True) if exceeds_int32(limit) else contextlib.nullcontext():
        yield np.dtype(np.int64 if exceeds_int32(limit) else np.int32)


def nonzero(op: Search, array: Array, fill: Array) -> list[Array]:
    batch, dims = op.batch_shape(array), op.dims(array)
    elements = math.prod(dims)
    with counting_to(jax.core.max_dim(elements, op.size)) as dtype:
        hits = not_empty(_order.is_nonzero(array).reshape(*batch, elements), len(batch))
        count = hits.sum(-1, dtype)
        flat = jnp.zeros((*batch, op.size), dtype)
        if hits.size != 0 and flat.size != 0:
            # In an export, all platforms would share the first one's lowering of `jnp.cumsum`.
            places = jnp.where(hits, lax.cumsum(hits.astype(dtype), len(batch)) - 1, op.size)
            positions = lax.broadcasted_iota(dtype, hits.shape, len(batch))
            flat = _scatter_max(len(batch), op.size, positions, places)
        coordinates: list[Array] = []
        for dim in dims[:0:-1]:
            divisor = jnp.asarray(jax.core.max_dim(dim, 1), dtype)
            coordinates.insert(0, lax.rem(flat, divisor).astype(fill.dtype))
            flat = lax.div(flat, divisor)
        return pad_coordinates(op, count, [flat.astype(fill.dtype), *coordinates], fill)


def pad_coordinates(op: Search, count: Array, coordinates: list[Array], fill: Array) -> list[Array]:
    """The results of `op`, from the count and from coordinates that are right up to it."""
    count = (count if op.count_all else jnp.minimum(count, op.size)).astype(fill.dtype)
    shape = coordinates[0].shape
    found = lax.broadcasted_iota(count.dtype, shape, count.ndim) < count[..., None]
    return [count, *(jnp.where(found, c, fill[..., i, None]) for i, c in enumerate(coordinates))]
