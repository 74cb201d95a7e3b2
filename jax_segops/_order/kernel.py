"""Brings operands into the form that the kernels take: a batch of single columns."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import MAX_INT32, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._extremum import Reduction, options_of, reduce_with_kernels
from jax_segops._ffi import Kernels
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands
from jax_segops._order.operation import Ranking, TopK

# For columns up to this long, setting up each one as a problem of its own takes much of the time.
_MAX_JOINED_ROWS = 256


def _as_columns(
    kernels: Kernels, op: Reduction, operands: Operands[Array]
) -> tuple[Matrices, dict[str, Array | None]]:
    """Each column is ordered on its own, so feature axes join the batch."""
    shape = operands.shape(op)
    columns = Matrices(kernels, (*replace(shape, op.axis), shape[op.axis]), len(shape) - 1)
    operands = operands._replace(data=ordering.widen(operands.data), fill=None)
    return columns, columns.of_all(jax.tree.map(lambda x: jnp.moveaxis(x, op.axis, -1), operands))


def _top_k_of_joined_columns(kernels: Kernels, op: TopK, operands: Operands[Array]) -> Array:
    """Treats the columns of a dense top-k as the segments of one long column."""
    shape = operands.shape(op.reduction)
    rows, batch = shape[op.axis], replace(shape, op.axis)
    starts = jnp.arange(math.prod(batch) + 1, dtype=op.reduction.index_dtype) * rows
    data, mask = jax.tree.map(
        lambda x: jnp.moveaxis(jnp.broadcast_to(x, shape), op.axis, -1).ravel(),
        (operands.data, operands.mask),
    )
    joined = TopK(op.reduction._replace(axis=0, num_segments=math.prod(batch)), op.k)
    found = top_k(kernels, joined, Operands(data, offsets=starts, mask=mask))
    # The index of an empty place is the length of the long column, which this turns into `rows`.
    indices = jnp.minimum(found.reshape(-1, op.k) - starts[:-1, None], rows)
    return jnp.moveaxis(indices.reshape(*batch, op.k), -1, op.axis)


def top_k(kernels: Kernels, op: TopK, operands: Operands[Array]) -> Array:
    rows, size = operands.rows(op.reduction), math.prod(operands.shape(op.reduction))
    can_join = op.is_dense and not kernels.partitionable and 0 < size * op.k <= MAX_INT32
    # Joining would copy data that the columns share.
    if can_join and rows <= _MAX_JOINED_ROWS and operands.data.size == size:
        return _top_k_of_joined_columns(kernels, op, operands)
    if op.k == 1:
        indices, _ = reduce_with_kernels(
            kernels, op.reduction.keeping(indices=True, values=False), operands
        )
        assert indices is not None
        return indices
    columns, arrays = _as_columns(kernels, op.reduction, operands)
    shape = (*columns.batch, op.reduction.num_segments, op.k)
    results = kernels.call(
        "segment_top_k",
        operands=arrays,
        results={"indices": ShapedArray(shape, op.reduction.index_dtype)},
        options=options_of(op.reduction),
        batch=columns.batch,
    )
    return jnp.moveaxis(results["indices"].reshape(*columns.batch, op.places), -1, op.axis)


def rank(kernels: Kernels, op: Ranking, operands: Operands[Array]) -> Array:
    columns, arrays = _as_columns(kernels, op.reduction, operands)
    results = kernels.call(
        "segment_rank",
        operands=arrays,
        results={"ranks": columns.result(operands.rows(op.reduction), op.reduction.index_dtype)},
        options=options_of(op.reduction)
        | {"segments": op.reduction.num_segments, "by_position": op.by_position},
        batch=columns.batch,
    )
    return jnp.moveaxis(columns.restore(results["ranks"]), -1, op.axis)
