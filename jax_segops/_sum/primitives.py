"""The primitive with its rules, and the ways in which operations call it."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.broadcasting import sum_dtype
from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.shapes import splice
from jax_segops._core.unstable import ShapedArray
from jax_segops._grouping.batching import batch
from jax_segops._grouping.operands import Operands, aligned, result_type
from jax_segops._sum import lowering
from jax_segops._sum.operation import Factor, Product


def _result_type(op: Product, operands: Operands[ShapedArray]) -> ShapedArray:
    like = operands.row_operand if op.result_has_rows(operands) else None
    unsummed = result_type(operands, op.unsummed_shape(operands)[operands.axis], like)
    entries = enumerate(layout.spec_of(unsummed), -unsummed.ndim)
    spec = tuple(None if d in op.summed_axes else entry for d, entry in entries)
    return layout.result_type([unsummed], op.result_shape(operands), op.dtype, spec)


product_p = NamedPrimitive("segment_product", _result_type, lowering.product)


def add_up(operands: Operands[Array], implementation: Implementation) -> Array:
    """Each segment's weighted sum, in the type that it adds up in."""
    dtype = sum_dtype(operands.data.dtype)
    if operands.weights is not None:
        operands = replace(operands, weights=operands.weights.astype(dtype))
    return product_p.bind(Product("per_segment", dtype, implementation), operands)


def spread(operands: Operands[Array], per_segment: Array, implementation: Implementation) -> Array:
    """Gives each element of the data its segment's value, or 0 if it takes no part."""
    operands = _with_stand_in(jax.typeof(operands.data), replace(operands, per_segment=per_segment))
    return product_p.bind(Product("data", per_segment.dtype, implementation), operands)


def dot(operands: Operands[Array], implementation: Implementation) -> Array:
    """Multiplies each row by its segment's row of `per_segment`, and adds up the last axis."""
    dtype = sum_dtype(operands.data.dtype)
    operands = replace(operands, per_segment=operands.arrays()["per_segment"].astype(dtype))
    return product_p.bind(Product("weights", dtype, implementation, summed_axes=(-1,)), operands)


def add_up_deviations(
    operands: Operands[Array], centres: Array, power: int, implementation: Implementation
) -> Array:
    """Each segment's sum of `(data - centres) ** power`, as a constant without a derivative."""
    op = Product("per_segment", centres.dtype, implementation, power=power)
    return product_p.bind(op, lax.stop_gradient(aligned(replace(operands, centres=centres))))


def exponentials(
    operands: Operands[Array], largest: Array, implementation: Implementation
) -> Array:
    """Each `exp(data - largest)`, or 0 where it takes no part. It has no derivative."""
    op = Product("weights", largest.dtype, implementation, is_exponential=True)
    return product_p.bind(op, lax.stop_gradient(aligned(replace(operands, per_segment=largest))))


def at_winners(operands: Operands[Array], winners: Array, implementation: Implementation) -> Array:
    """Each winner's element of the data, and 0 for an empty segment."""
    op = Product("per_segment", operands.data.dtype, implementation)
    return product_p.bind(
        op, replace(operands, winners=winners, mask=None, weights=None, fill=None)
    )


def _with_stand_in(data: ShapedArray, operands: Operands[Array]) -> Operands[Array]:
    """Replaces the data by an array that has only its length and sharding along the axis."""
    axis, rank = operands.axis, data.ndim
    stand_in = jnp.zeros(splice((1,) * rank, axis, data.shape[axis]), bool)
    spec = splice((None,) * rank, axis, layout.spec_of(data)[axis])
    return aligned(replace(operands, data=layout.with_spec(stand_in, spec, data.sharding.mesh)))


def _batch(op: Product, operands: Operands[Array], axes: Operands[Any]) -> tuple[Array, Array]:
    # Only a batch axis in front leaves the numbers of the summed axes as they are.
    return batch(product_p, op, operands, axes, to_front=bool(op.summed_axes))


def _change(op: Product, operands: Operands[Array], name: str, tangent: Array) -> Array:
    """The part of the result's tangent that is due to one operand."""
    if name not in ("points", "centres"):
        return product_p.bind(op, replace(operands, **{name: tangent}))  # type: ignore[arg-type]
    # The weights `points[take] - centres[ids]` change by this tangent. That of the points has a row
    # for each row of the data, and that of the centres one for each segment. So it multiplies the
    # array that has the same rows, which is either the result or the other factor.
    alike, scale = ("data", tangent) if name == "points" else ("per_segment", -tangent)
    unweighted, unsummed = replace(operands, points=None, centres=None), op._replace(summed_axes=())
    if alike == op.result:
        change = scale * product_p.bind(unsummed, unweighted)
    else:
        scaled = unweighted.map(lambda factor, x: scale * x if factor == alike else x)
        change = product_p.bind(unsummed, scaled)
    return jnp.broadcast_to(change, op.unsummed_shape(operands)).sum(op.summed_axes, keepdims=True)


def _transpose(
    op: Product, cotangent: Array, name: Factor, factor: ShapedArray, others: Operands[Array]
) -> Array:
    """The cotangent takes the place of the old result, and the factor becomes the new result."""
    operands = replace(others, **{op.result: cotangent})  # type: ignore[arg-type]
    if name == "data":
        operands = _with_stand_in(factor, operands)
    # The transpose of a broadcast is a sum.
    sizes = enumerate(
        zip(factor.shape, operands.shape_with(factor.shape[others.axis]), strict=True)
    )
    summed_axes = tuple(d - factor.ndim for d, (own, full) in sizes if own != full)
    result = product_p.bind(op._replace(result=name, summed_axes=summed_axes), operands)
    return result.astype(factor.dtype)


product_p.def_batching(_batch)
product_p.def_linear(_change, _transpose)
