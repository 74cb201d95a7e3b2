"""The primitive with its rules, and the ways in which operations call it."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.ordering import sum_dtype
from jax_segops._core.primitive import LoweringContext, NamedPrimitive
from jax_segops._core.shapes import ShapedArray, splice
from jax_segops._dispatch import Kernels, dispatch
from jax_segops._grouping import membership
from jax_segops._grouping.operands import AnyOperands, Operands, aligned, batch, result_type
from jax_segops._grouping.restating import Ways, cut, join, own_shard
from jax_segops._sum import kernel, plain
from jax_segops._sum.plan import Count, Factor, Product, SumPlan, plan

_Primitive = NamedPrimitive[Product, AnyOperands, Array]
# One device's part of a product. It may leave summed axes to the caller.
_Compute = Callable[[LoweringContext, Product, AnyOperands], Array]


def _lower(
    compute: _Compute[AnyOperands], context: LoweringContext, op: Product, operands: AnyOperands
) -> Array:
    """Runs `compute` on this device's rows, and adds up the summed axes and the devices' parts."""
    operands, _, _, shards = own_shard(context, operands)
    if 0 in (*operands.shape, operands.data_rows, operands.num_segments):
        result = jnp.zeros(op.result_shape(operands), op.dtype)
    else:
        result = compute(context, op, operands)
    for axis in reversed(op.summed_axes):
        # XLA adds up one long axis accurately, but not several at once. The barrier keeps it from
        # merging this sum with the next.
        if result.shape[axis] != 1:
            result = lax.optimization_barrier(result.sum(axis, result.dtype, keepdims=True))

    # A device has only part of a sum if the sum runs along a sharded axis.
    shards = () if op.result_has_rows(operands) else shards
    for axis in op.summed_axes:
        shards += max(context.mesh_axes(name, axis) for name in context.operand_types)
    result = lax.psum(result, shards) if shards else result
    return jnp.broadcast_to(result.astype(op.dtype), op.result_shape(operands))


def compute_with(
    ways: Ways[SumPlan, Product, AnyOperands, Array],
    context: LoweringContext,
    op: Product,
    operands: AnyOperands,
) -> Array:
    """Adds the steps that only a product's plan has."""
    again, axis = functools.partial(compute_with, ways, context), operands.axis

    def in_blocks(kernels: Kernels, plan: SumPlan, op: Product, operands: AnyOperands) -> Array:
        blocks = cut(plan.blocks, operands)
        parts = ways.with_kernels(kernels, plan, op, blocks.operands)
        if plan.blocks == 1 or op.result_has_rows(operands):
            return blocks.end_to_end(parts)
        return parts.sum(operands.axis, parts.dtype)

    def follow(plan: SumPlan, kernels: Kernels) -> Array:
        if plan.builds_rows and not plan.why_plain:
            rows = membership.with_rows_built(operands)
            terms = rows.data.astype(op.dtype)
            if rows.mask is not None:
                terms = jnp.where(rows.mask, terms, jnp.zeros((), op.dtype))
            return again(op.bare(), replace(rows, data=terms, mask=None))
        if (d := plan.folded_axis) is None:
            return ways._replace(with_kernels=in_blocks).follow(op, operands, plan, kernels)
        if op.result == "weights":  # As the last axis, it is part of each dot product.
            moved = operands.map(lambda _, x: jnp.moveaxis(x, d, -1), axis=axis - 1)
            summed = (*(e - (e > d) for e in op.summed_axes if e != d), -1)
            return jnp.moveaxis(again(replace(op, summed_axes=summed), moved), -1, d)
        moved = operands.map(lambda _, x: jnp.moveaxis(x, d, axis - 1))
        joined = join(moved, axis - 1, "data and segments")
        return again(op, joined.map(lambda _, x: lax.expand_dims(x, [d]), axis=axis))

    return dispatch(context, op, operands, ways.plan, follow)


def _with_kernels(kernels: Kernels, plan: SumPlan, op: Product, operands: Operands[Array]) -> Array:
    if kernels.platform == "cuda":
        return kernel.on_a_gpu(kernels, op, operands)
    return kernel.on_a_cpu(kernels, plan, op, operands)


compute = functools.partial(compute_with, Ways(plan, _with_kernels, plain.product))


def _result_type(op: Product, operands: Operands[ShapedArray]) -> ShapedArray:
    like = operands.row_operand if op.result_has_rows(operands) else None
    unsummed = result_type(operands, op.result_rows(operands), like)
    entries = enumerate(layout.spec_of(unsummed), -unsummed.ndim)
    spec = tuple(None if d in op.summed_axes else entry for d, entry in entries)
    return layout.result_type([unsummed], op.result_shape(operands), op.dtype, spec)


def _for_a_result_like(data: ShapedArray, operands: AnyOperands) -> AnyOperands:
    """Replaces the data by an array that has only its length and sharding along the axis."""
    axis, rank = operands.axis, data.ndim
    like = jnp.zeros(splice((1,) * rank, axis, data.shape[axis]), bool)
    spec = splice((None,) * rank, axis, layout.spec_of(data)[axis])
    like = layout.with_spec(like, spec, data.sharding.mesh)
    return aligned(replace(operands, data=None, like_data=like))  # type: ignore[arg-type]


def _transpose(
    primitive: _Primitive[AnyOperands],
    op: Product,
    cotangent: Array,
    name: Factor,
    factor: ShapedArray,
    others: AnyOperands,
) -> Array:
    """The cotangent takes the place of the old result, and the factor becomes the new result."""
    operands = replace(others, like_data=None, **{op.result: cotangent})  # type: ignore[arg-type]
    if name == "data":
        operands = _for_a_result_like(factor, operands)
    # The transpose of a broadcast is a sum.
    full = operands.shape_with(factor.shape[others.axis])
    summed_axes = tuple(d for d in range(-factor.ndim, 0) if factor.shape[d] != full[d])
    result = primitive.bind(replace(op, result=name, summed_axes=summed_axes), operands)
    return result.astype(factor.dtype)


def product_primitive(
    name: str,
    compute: _Compute[AnyOperands],
    change: Callable[[Product, AnyOperands, str, Array], Array | None] | None = None,
) -> _Primitive[AnyOperands]:
    """A primitive with the rules of a product, whose part on one device is `compute`.

    It is linear in each factor. If it has other float operands, `change(op, operands, name,
    tangent)` gives the part of the result's tangent that is due to one of those.
    """
    primitive = NamedPrimitive(name, _result_type, functools.partial(_lower, compute))

    def batch_rule(op: Product, operands: AnyOperands, axes: Operands[Any]) -> tuple[Array, Array]:
        # Only a batch axis in front leaves the numbers of the summed axes as they are.
        return batch(primitive, op, operands, axes, to_front=bool(op.summed_axes))

    def any_change(op: Product, operands: AnyOperands, name: str, tangent: Array) -> Array | None:
        if change is None or name in op.factors(operands):
            return primitive.bind(op, replace(operands, **{name: tangent}))  # type: ignore[arg-type]
        return change(op, operands, name, tangent)

    primitive.def_batching(batch_rule)
    primitive.def_linear(any_change, functools.partial(_transpose, primitive))
    return primitive


product_p = product_primitive("segment_product", compute)


def add_up(operands: Operands[Array], implementation: Implementation) -> Array:
    """Each segment's weighted sum, in the type that it adds up in."""
    data, dtype = operands.data, sum_dtype(operands.data.dtype)
    if jnp.iscomplexobj(data) and operands.weights is None:  # The kernels take each part.
        return lax.complex(
            *(add_up(replace(operands, data=x), implementation) for x in (data.real, data.imag))
        )
    if operands.weights is not None:
        operands = replace(operands, weights=operands.weights.astype(dtype))
    return product_p.bind(Product("per_segment", dtype, implementation), operands)


def spread(
    operands: Operands[Array],
    per_segment: Array,
    how: Implementation,
    kind: type[Product] = Product,
) -> Array:
    """Gives each element of the data its segment's value, or 0 if it takes no part."""
    operands = replace(operands, per_segment=per_segment)
    operands = _for_a_result_like(jax.typeof(operands.data), operands)
    return product_p.bind(kind("data", per_segment.dtype, how), operands)


def dot(operands: Operands[Array], implementation: Implementation) -> Array:
    """Multiplies each row by its segment's row of `per_segment`, and adds up the last axis."""
    dtype = sum_dtype(operands.data.dtype)
    operands = replace(operands, per_segment=operands.arrays()["per_segment"].astype(dtype))
    return product_p.bind(Product("weights", dtype, implementation, summed_axes=(-1,)), operands)


def count(operands: Operands[Array], implementation: Implementation) -> Array:
    """How many elements take part in each segment. It broadcasts to the shape of the sums."""
    # If the ids are constants too, XLA would take seconds to count them while it compiles.
    one = lax.optimization_barrier(jnp.ones((), np.int32))
    shape = splice((1,) * operands.data.ndim, operands.axis, operands.data_rows)
    ones = replace(operands, data=jnp.broadcast_to(one, shape), weights=None)
    return product_p.bind(Count("per_segment", one.dtype, implementation), aligned(ones))
