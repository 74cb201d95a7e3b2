"""Top-k and rank with a CPU or CUDA kernel."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import ordering
from jax_segops._core.shapes import splice
from jax_segops._dispatch import Kernels
from jax_segops._extremum.primitive import call_kernel as find_maxima
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands
from jax_segops._order.plan import Order, OrderPlan, TopK


def order(
    kernels: Kernels, plan: OrderPlan, op: Order, operands: Operands[Array]
) -> dict[str, Array]:
    """Returns the ranks, or the indices of the best `k` rows of each segment."""
    if plan.method != "ranks" and isinstance(op, TopK):
        return top_k(kernels, op, operands)
    columns = Matrices(kernels, replace(operands, data=ordering.widen(operands.data)))
    options = op.kernel_options | {"segments": operands.num_segments, "by_position": op.by_position}
    results = {"ranks": (operands.shape, op.index_dtype)}
    return columns.call("segment_rank", columns.of_operands("data"), results, options)


def top_k(kernels: Kernels, op: TopK, operands: Operands[Array]) -> dict[str, Array]:
    """Unless `k` is 1, the rows must lie along the last axis."""
    if not operands.has_segments:
        offsets = jnp.array([0, operands.rows], np.int32)
        others = splice(range(operands.data.ndim), operands.axis)
        operands = replace(operands, offsets=lax.expand_dims(offsets, others))
    if op.k == 1:
        return find_maxima(kernels, op.keeping(values=False), replace(operands, fill=None))
    columns = Matrices(kernels, replace(operands, data=ordering.widen(operands.data)))
    results = {"indices": ((*columns.batch, operands.num_segments, op.k), op.index_dtype)}
    found = columns.call("segment_top_k", columns.of_operands("data"), results, op.kernel_options)
    return {"indices": found["indices"].reshape(*columns.batch, op.places(operands))}
