"""The reduction with a CPU or CUDA kernel."""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from jax_segops._core import ordering
from jax_segops._dispatch import Kernels
from jax_segops._extremum import plain
from jax_segops._extremum.plan import Reduction, Winners
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands


def reduce(kernels: Kernels, op: Reduction, operands: Operands[Array], **options: int) -> Winners:
    shape = operands.shape_with(operands.num_segments)
    if operands.varies_in_row(operands.borders):
        operands = membership.with_ids(operands, membership.given_ids(operands))
    if not ordering.is_usual(operands.data.dtype):
        widened = replace(operands, data=ordering.widen(operands.data), fill=None)
        found = reduce(kernels, op.keeping(values=False), widened)
        return plain.winners_at(op, operands, jnp.broadcast_to(found["indices"], shape))
    matrices = Matrices(kernels, operands)
    return matrices.call(
        "segment_extremum",
        matrices.of_operands("data", "weights", "fill"),
        op.wanted((shape, op.index_dtype), (shape, operands.data.dtype)),
        op.kernel_options | options,
    )
