"""The JAX primitives, with their rules for types, batching and differentiation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jax_segops import _layout, _lowering, _order, _xla
from jax_segops._operations import Reduction, Search, broadcast_along, replace


def _define(
    name: str, types: Callable[..., list[ShapedArray]], lowering: Callable[..., list[Array]]
) -> Primitive:
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(types)
    _lowering.register(primitive, lowering)
    primitive.def_impl(functools.partial(xla.apply_primitive, primitive))
    return primitive


def _zero_tangent(x: Array) -> ad.Zero:
    return ad.Zero(jax.typeof(x).to_tangent_aval())


# Segments. A reduction's derivative takes the winners' tangents, and putting them back is its
# transpose. Both get (x, indices, ids), are linear in x, and broadcast as the reduction does.


def _reduce_types(*operands: ShapedArray, op: Reduction) -> list[ShapedArray]:
    spec = replace(_layout.common_spec(operands), op.axis, None)
    dtypes = [op.index_dtype, operands[0].dtype] if op.with_values else [op.index_dtype]
    return [_layout.result_type(operands, op.result_shape(operands), t, spec) for t in dtypes]


def _moved_types(like: int, *operands: ShapedArray, op: Reduction) -> list[ShapedArray]:
    """Along `op.axis` the result is like that operand: taken like indices, put like ids."""
    shape = broadcast_along(op.axis, operands[like].shape[op.axis], operands)
    along_axis = _layout.spec_of(operands[like])[op.axis]
    spec = replace(_layout.common_spec(operands), op.axis, along_axis)
    return [_layout.result_type(operands, shape, operands[0].dtype, spec)]


reduce_p = _define("segment_reduce", _reduce_types, _lowering.segment_reduce)
take_p = _define("segment_take_winners", functools.partial(_moved_types, 1), _lowering.take_winners)
put_p = _define("segment_put_winners", functools.partial(_moved_types, 2), _lowering.put_winners)


def _batch_segments(
    primitive: Primitive, args: Sequence[Array], axes: Sequence[int | None], *, op: Reduction
) -> tuple[list[Array], list[int]]:
    # Batched data stays where it is, even as a feature axis, if the rest have one entry per row.
    is_shared_by_row = all(
        axis is None and all(size == 1 for size in x.shape[op.axis + 1 :])
        for x, axis in zip(args[1:], axes[1:], strict=True)
    )
    target = (axes[0] or 0) if is_shared_by_row else 0
    args = [
        lax.expand_dims(x, [target]) if axis is None else jnp.moveaxis(x, axis, target)
        for x, axis in zip(args, axes, strict=True)
    ]
    results = primitive.bind(*args, op=op._replace(axis=op.axis + (target <= op.axis)))
    return results, [target] * len(results)


def _reduce_jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, op: Reduction
) -> tuple[list[Array], list[Any]]:
    results = reduce_p.bind(*primals, op=op)
    result_tangents = [_zero_tangent(x) for x in results]
    if op.with_values and not isinstance(tangents[0], ad.Zero):
        (result_tangents[1],) = take_p.bind(tangents[0], results[0], primals[1], op=op)
    return results, result_tangents


def _linear_jvp(
    primitive: Primitive, primals: Sequence[Array], tangents: Sequence[Any], *, op: Reduction
) -> tuple[list[Array], list[Any]]:
    results = primitive.bind(*primals, op=op)
    if isinstance(tangents[0], ad.Zero):
        return results, [_zero_tangent(results[0])]
    return results, primitive.bind(tangents[0], *primals[1:], op=op)


def _transpose_with(
    other: Primitive,
    cotangents: Sequence[Any],
    x: Any,
    indices: Array,
    ids: Array,
    *,
    op: Reduction,
) -> list[Array | None]:
    if isinstance(cotangents[0], ad.Zero):
        return [None, None, None]
    (result,) = other.bind(cotangents[0], indices, ids, op=op)
    shared = [d for d, size in enumerate(x.aval.shape) if size != result.shape[d]]
    return [result.sum(shared, keepdims=True) if shared else result, None, None]


ad.primitive_jvps[reduce_p] = _reduce_jvp
for _primitive in (reduce_p, take_p, put_p):
    batching.primitive_batchers[_primitive] = functools.partial(_batch_segments, _primitive)
for _primitive, _other in ((take_p, put_p), (put_p, take_p)):
    ad.primitive_jvps[_primitive] = functools.partial(_linear_jvp, _primitive)
    ad.primitive_transposes[_primitive] = functools.partial(_transpose_with, _other)


# `jnp.where` on bits: XLA selects narrow floats by way of wider ones, which rewrites NaNs. Control
# flow drops the rule of a `custom_jvp`, so this is a primitive.


def _select_bits(condition: Array, x: Array, y: Array) -> Array:
    return _order.from_bits(jnp.where(condition, _order.to_bits(x), _order.to_bits(y)), y.dtype)


select_p = Primitive("select_exactly")
select_p.def_abstract_eval(lambda condition, x, y: y)
select_p.def_impl(functools.partial(xla.apply_primitive, select_p))
mlir.register_lowering(select_p, mlir.lower_fun(_select_bits, multiple_results=False))
batching.defbroadcasting(select_p)
ad.defjvp(
    select_p, None, lambda t, c, x, y: jnp.where(c, t, 0), lambda t, c, x, y: jnp.where(c, 0, t)
)


# Nonzero


def _nonzero_types(array: ShapedArray, fill: ShapedArray, *, op: Search) -> list[ShapedArray]:
    batch, spec = op.batch_shape(array), _layout.spec_of(array)[: -op.num_axes]
    count = _layout.result_type([array, fill], batch, fill.dtype, spec)
    coordinates = _layout.result_type([array, fill], (*batch, op.size), fill.dtype, (*spec, None))
    return [count] + [coordinates] * op.num_axes


nonzero_p = _define("sized_nonzero", _nonzero_types, _lowering.nonzero)


def _batch_nonzero(
    args: Sequence[Array], axes: Sequence[int | None], *, op: Search
) -> tuple[list[Array], list[int | None]]:
    (array, fill), (array_axis, fill_axis) = args, axes
    if array_axis is None:  # Only the padding differs, so search once.
        fills = jnp.moveaxis(fill, fill_axis or 0, 0)
        any_fill = fills.sum(0, fills.dtype)  # Of the right type, even for an empty batch.
        count, *found = nonzero_p.bind(array, any_fill, op=op)
        padded = jax.vmap(lambda one: _xla.pad_coordinates(op, count, found, one)[1:])(fills)
        return [count, *padded], [None] + [0] * op.num_axes
    array = jnp.moveaxis(array, array_axis, 0)
    aval = jax.typeof(array)
    batch_spec = _layout.spec_of(aval)[: -op.num_axes]
    fill = batching.bdim_at_front(fill, fill_axis, array.shape[0], batch_spec[0])
    fill = _layout.with_spec(fill, (*batch_spec, None), aval.sharding.mesh)
    return nonzero_p.bind(array, fill, op=op), [0] * (1 + op.num_axes)


def _nonzero_jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, op: Search
) -> tuple[list[Array], list[Any]]:
    results = nonzero_p.bind(*primals, op=op)
    return results, [_zero_tangent(x) for x in results]


batching.primitive_batchers[nonzero_p] = _batch_nonzero
ad.primitive_jvps[nonzero_p] = _nonzero_jvp
