"""Gathers, scatters and broadcasts along one axis.

The arrays must have the same rank, and broadcast along the other axes. Nothing is reshaped, so that
XLA's partitioner can keep any axis sharded. Unlike indexing in `jax.numpy`, these functions accept
symbolic sizes that may be zero.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core.ordering import sum_dtype
from jax_segops._core.shapes import Shape, broadcast_along, max_dim, min_dim, splice


def not_empty(x: Array, axis: int) -> Array:
    """Pads `axis` by one entry if it is or may be empty, since an empty axis cannot be indexed.

    An axis "may be" empty if its size is symbolic and not known to be positive.
    """
    if max_dim(1 - x.shape[axis], 0) == 0:
        return x
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, int(d == axis), 0) for d in range(x.ndim)])


def is_in_range(indices: Array, size: int) -> Array:
    return (indices >= 0) & (indices < size)


def split_axis(x: Array, axis: int, blocks: int) -> Array:
    return x.reshape(splice(x.shape, axis, blocks, x.shape[axis] // blocks))


def _sort_axes(indices: Array, axis: int) -> tuple[tuple[int, ...], list[int]]:
    """Divides the axes of `indices` into two groups: the sliced and the indexed.

    An axis other than `axis` is sliced if `indices` has length 1 along it, so that one index
    selects a whole slice.
    """
    sliced = tuple(d for d in range(indices.ndim) if d != axis and indices.shape[d] == 1)
    return sliced, [d for d in range(indices.ndim) if d not in sliced]


def gather(x: Array, indices: Array, axis: int) -> Array:
    """`x` at `indices`, which are clamped into range."""
    x = not_empty(x, axis)
    sliced, indexed = _sort_axes(indices, axis)
    batch = tuple(d for d in indexed if d != axis and x.shape[d] != 1)
    dimensions = lax.GatherDimensionNumbers(
        offset_dims=sliced,
        collapsed_slice_dims=tuple(d for d in indexed if d not in batch),
        start_index_map=(axis,),
        operand_batching_dims=batch,
        start_indices_batching_dims=tuple(indexed.index(d) for d in batch),
    )
    sizes = [n if d in sliced else min_dim(n, 1) for d, n in enumerate(x.shape)]
    return lax.gather(x, lax.squeeze(indices, sliced)[..., None], dimensions, sizes, mode="clip")


def gather_or_fill(x: Array, indices: Array, axis: int, fill: ArrayLike = 0) -> Array:
    """`x` at `indices`, and `fill` where those are out of range."""
    filler = jnp.asarray(fill, x.dtype)
    if x.size == 0 or indices.size == 0:
        return jnp.full(broadcast_along(axis, indices.shape[axis], [x, indices]), filler)
    return jnp.where(is_in_range(indices, x.shape[axis]), gather(x, indices, axis), filler)


def scatter(
    combine: Callable[..., Array],
    updates: Array,
    indices: Array,
    axis: int,
    size: int,
    start: ArrayLike = 0,
) -> Array:
    """Scatters `updates` into a new array that has `size` entries along `axis`, all `start`.

    `combine` is a scatter function such as `lax.scatter_max`. Indices out of range are dropped.
    """
    shape = splice(lax.broadcast_shapes(updates.shape, indices.shape), axis, size)
    return scatter_into(jnp.full(shape, start, updates.dtype), combine, updates, indices, axis)


def scatter_into(
    table: Array, combine: Callable[..., Array], updates: Array, indices: Array, axis: int
) -> Array:
    size = table.shape[axis]
    updates = jnp.broadcast_to(updates, splice(table.shape, axis, indices.shape[axis]))
    sliced, indexed = _sort_axes(indices, axis)
    batch = tuple(d for d in indexed if d != axis)
    dimensions = lax.ScatterDimensionNumbers(
        update_window_dims=sliced,
        inserted_window_dims=(axis,),
        scatter_dims_to_operand_dims=(axis,),
        operand_batching_dims=batch,
        scatter_indices_batching_dims=tuple(indexed.index(d) for d in batch),
    )
    places = lax.squeeze(indices, sliced)[..., None]
    table = combine(not_empty(table, axis), places, updates, dimensions, mode="drop")
    return lax.slice_in_dim(table, 0, size, axis=axis)


def broadcast_to(x: Array, shape: Shape) -> Array:
    """Its gradient adds up in at least float32. That of JAX's broadcast keeps the array's dtype."""
    is_plain = x.shape == shape or sum_dtype(x.dtype) == x.dtype
    return jnp.broadcast_to(x, shape) if is_plain else _broadcast_to(x, shape)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _broadcast_to(x: Array, shape: Shape) -> Array:
    return jnp.broadcast_to(x, shape)


@_broadcast_to.defjvp
def _broadcast_to_jvp(
    shape: Shape, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    wide = jnp.broadcast_to(tangent.astype(sum_dtype(tangent.dtype)), shape)
    return _broadcast_to(x, shape), wide.astype(tangent.dtype)
