"""The steps that sums, means and softmax are made of. Results have the type that sums add up in."""

import jax
from jax import Array

from jax_segops._core import layout
from jax_segops._grouping.matrices import sum_dtype
from jax_segops._grouping.operands import Operands
from jax_segops._sum.operation import Factor, Factors, Product, Summation
from jax_segops._sum.primitives import product_p


def _product(op: Summation, result: Factor, operands: Operands[Array], **given: Array) -> Array:
    data, dtype = operands.data, sum_dtype(operands.data.dtype)
    rows = jax.typeof(getattr(operands, operands.row_operand()))
    row_shards = layout.mesh_axes(layout.spec_of(rows)[op.axis])
    factors = Factors(
        weights=None if operands.weights is None else operands.weights.astype(dtype),
        ids=operands.ids,
        offsets=operands.offsets,
        take=operands.take,
        mask=operands.mask,
        **given,
    )
    return product_p.bind(Product(op, result, dtype, data.shape[op.axis], row_shards), factors).x


def add_up(op: Summation, operands: Operands[Array]) -> Array:
    return _product(op, "sums", operands, data=operands.data)


def spread(op: Summation, operands: Operands[Array], per_segment: Array) -> Array:
    """Gives each element of the data its segment's value, or 0 if it takes no part."""
    return _product(op, "data", operands, sums=per_segment)
