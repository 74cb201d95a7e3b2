"""Calls the CPU kernel that computes a product."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core.shapes import present
from jax_segops._ffi import Kernels
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, with_axis_at
from jax_segops._sum.operation import Product

NAMES = {"per_segment": "segment_sum", "data": "segment_spread", "weights": "segment_dot"}
_DTYPES = (np.float32, np.float64, np.float16, jnp.bfloat16, np.int32)


def is_supported(op: Product, operands: Operands[Array]) -> bool:
    return all(x.dtype in _DTYPES for x in op.factors(operands).values())


def product(kernels: Kernels, op: Product, operands: Operands[Array]) -> Array:
    """Adds up only those of the summed axes that the kernel can, and leaves the rest."""
    axis, grouping = operands.axis, present([operands.ids, operands.offsets, operands.mask])
    # The kernels group whole rows, so columns that are grouped differently become a batch.
    last = max(axis, *(d for x in grouping for d, size in enumerate(x.shape) if size != 1), 0)
    if last > axis:
        return jnp.moveaxis(product(kernels, op, with_axis_at(last, operands)), last, axis)

    matrices, shape = Matrices(kernels, operands), op.unsummed_shape(operands)
    if op.result == "weights":
        shape = shape[: axis + 1] + matrices.heads(op.result_shape(operands))
    factors = matrices.of_operands(*op.factors(operands))
    if operands.per_segment is not None:
        del factors["per_segment"]
        factors["sums"] = matrices.of(operands.per_segment)
    return matrices.call(NAMES[op.result], factors, {"result": (shape, op.dtype)}, {})["result"]


def put_back(kernels: Kernels, op: Product, operands: Operands[Array], winners: Array) -> Array:
    """Gives each segment's value to the row of the data that won it."""
    matrices, values = Matrices(kernels, operands), op.factors(operands)["per_segment"]
    arrays = {"cotangents": matrices.of(values), "winners": matrices.of(winners)}
    results = {"gradient": (op.unsummed_shape(operands), values.dtype)}
    return matrices.call("segment_gradient", arrays, results, {})["gradient"]
