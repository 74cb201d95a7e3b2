"""Brings operands into the form that the kernels take: a batch of single columns."""

import math
from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import MAX_INT32, splice
from jax_segops._extremum import reduce_with_kernels
from jax_segops._ffi import Kernels
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, with_axis_at
from jax_segops._order.operation import Order, TopK

# For columns up to this long, setting up each one as a problem of its own takes much of the time.
_MAX_JOINED_ROWS = 256


def _as_columns(kernels: Kernels, operands: Operands[Array]) -> Matrices:
    """Each column is ordered on its own, so feature axes join the batch."""
    operands = replace(operands, data=ordering.widen(operands.data))
    return Matrices(kernels, with_axis_at(operands.data.ndim - 1, operands))


def _top_k_of_joined_columns(kernels: Kernels, op: TopK, operands: Operands[Array]) -> Array:
    """Treats the columns of a dense top-k as the segments of one long column."""
    axis, rows, batch = operands.axis, operands.rows, splice(operands.shape, operands.axis)
    starts = jnp.arange(math.prod(batch) + 1, dtype=op.index_dtype) * rows

    def join(x: Array) -> Array:
        return jnp.moveaxis(jnp.broadcast_to(x, operands.shape), axis, -1).ravel()

    mask = None if operands.mask is None else join(operands.mask)
    joined = Operands(
        axis=0, num_segments=math.prod(batch), data=join(operands.data), offsets=starts, mask=mask
    )
    found = top_k(kernels, replace(op, is_dense=False), joined)
    # The index of an empty place is the length of the long column, which this turns into `rows`.
    indices = jnp.minimum(found.reshape(-1, op.k) - starts[:-1, None], rows)
    return jnp.moveaxis(indices.reshape(*batch, op.k), -1, axis)


def top_k(kernels: Kernels, op: TopK, operands: Operands[Array]) -> Array:
    size = math.prod(operands.shape)
    can_join = op.is_dense and not kernels.partitionable and 0 < size * op.k <= MAX_INT32
    # Joining would copy data that the columns share.
    if can_join and operands.rows <= _MAX_JOINED_ROWS and operands.data.size == size:
        return _top_k_of_joined_columns(kernels, op, operands)
    if op.k == 1:
        return reduce_with_kernels(kernels, op.keeping(values=False), operands)["indices"]
    columns = _as_columns(kernels, operands)
    results = {"indices": ((*columns.batch, operands.num_segments, op.k), op.index_dtype)}
    found = columns.call("segment_top_k", columns.of_operands("data"), results, op.kernel_options)
    indices = found["indices"].reshape(*columns.batch, op.places(operands))
    return jnp.moveaxis(indices, -1, operands.axis)


def rank(kernels: Kernels, op: Order, operands: Operands[Array]) -> Array:
    columns = _as_columns(kernels, operands)
    options = op.kernel_options | {"segments": operands.num_segments, "by_position": op.by_position}
    results = {"ranks": (columns.operands.shape, op.index_dtype)}
    ranks = columns.call("segment_rank", columns.of_operands("data"), results, options)["ranks"]
    return jnp.moveaxis(ranks, -1, operands.axis)
