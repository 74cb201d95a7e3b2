"""Brings operands into the form that the kernels take: a batch of single columns."""

import jax
import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._ffi import Kernels
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands
from jax_segops._order.operation import Ranking, TopK
from jax_segops._segment import Reduction, options_of, reduce_with_kernels


def _as_columns(
    kernels: Kernels, op: Reduction, operands: Operands[Array]
) -> tuple[Matrices, dict[str, Array | None]]:
    """Each column is ordered on its own, so feature axes join the batch."""
    shape = operands.shape(op)
    columns = Matrices(kernels, (*replace(shape, op.axis), shape[op.axis]), len(shape) - 1)
    operands = operands._replace(data=ordering.widen(operands.data), fill=None)
    return columns, columns.of_all(jax.tree.map(lambda x: jnp.moveaxis(x, op.axis, -1), operands))


def top_k(kernels: Kernels, op: TopK, operands: Operands[Array]) -> Array:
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
