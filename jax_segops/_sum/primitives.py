"""The primitive, with its rules for types, batching and differentiation."""

import jax.numpy as jnp
from jax import Array

from jax_segops._core import layout
from jax_segops._core.primitive import NamedPrimitive, shared_axes, sum_over
from jax_segops._core.shapes import present, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._grouping.batching import batch
from jax_segops._grouping.matrices import shared_trailing_axes
from jax_segops._sum import lowering
from jax_segops._sum.operation import Factor, Factors, Product, Result


def _result_type(op: Product, factors: Factors[ShapedArray]) -> Result[ShapedArray]:
    spec = layout.common_spec(map(layout.spec_of, present(factors)))
    shards = op.row_shards if factors.result_has_rows(op) else ()
    spec = replace(spec, op.axis, shards or None)
    spec = spec[: len(spec) - op.summed_axes] + (None,) * op.summed_axes
    return Result(layout.result_type(factors, factors.result_shape(op), op.dtype, spec))


product_p = NamedPrimitive("segment_product", Factors, _result_type, lowering.product)


def _batch(
    op: Product,
    factors: Factors[Array],
    axes: Factors[int],  # type: ignore[type-var]
) -> tuple[Result[Array], Result[Array]]:
    if op.summed_axes and factors.data is not None and axes.data is not None:
        # The batch axis must not stay among the axes that are summed.
        factors = factors._replace(data=jnp.moveaxis(factors.data, axes.data, 0))
        axes = axes._replace(data=0)
    return batch(product_p, op, factors, axes)


def _transpose(
    op: Product, cotangent: Array, name: Factor, factor: ShapedArray, others: Factors[Array]
) -> Array:
    """The cotangent takes the place of the old result, and the factor becomes the new result."""
    summed_axes = shared_trailing_axes(factor.shape, op.axis) if name == "weights" else 0
    result = product_p.bind(
        op._replace(result=name, summed_axes=summed_axes),
        others._replace(**{op.result: cotangent}),
    ).x
    return sum_over(shared_axes(op.axis, factor, result), result).astype(factor.dtype)


product_p.def_batching(_batch)
product_p.def_transpose(["data", "weights", "sums"], _transpose)
