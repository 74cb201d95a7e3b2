"""The primitives, with their rules for types, batching and differentiation.

A reduction's derivative takes the winners' tangents, and putting them back is its transpose.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.shapes import broadcast_along, present, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._segment import lowering
from jax_segops._segment.operation import Moved, Operands, Reduction, Route, Routing, Winners


class _AlongAnAxis(Protocol):
    @property
    def axis(self) -> int: ...
    def along(self, axis: int) -> Self: ...


class _KeepsWinners(Protocol):
    def keeping(self, *, indices: bool, values: bool) -> Self: ...


_Op = TypeVar("_Op", bound=_AlongAnAxis)
_Keeper = TypeVar("_Keeper", bound=_KeepsWinners)
_Operands = TypeVar("_Operands", bound=NamedTuple)
_Results = TypeVar("_Results", bound=NamedTuple)


def winner_types(op: Reduction, operands: Operands[ShapedArray]) -> Winners[ShapedArray]:
    spec = replace(layout.common_spec(map(layout.spec_of, present(operands))), op.axis, None)
    indices = layout.result_type(operands, operands.result_shape(op), op.index_dtype, spec)
    values = indices.update(dtype=operands.data.dtype)
    return Winners(indices if op.with_indices else None, values if op.with_values else None)


def _moved_type(
    op: Routing, route: Route[ShapedArray], length: int, shards: layout.MeshAxes
) -> Moved[ShapedArray]:
    spec = layout.common_spec(map(layout.spec_of, present(route)))
    shape = broadcast_along(op.axis, length, route)
    return Moved(
        layout.result_type(route, shape, route.x.dtype, replace(spec, op.axis, shards or None))
    )


reduce_p = NamedPrimitive("segment_reduce", Operands, winner_types, lowering.reduce)
take_winners_p = NamedPrimitive(
    "segment_take_winners",
    Route,
    lambda op, route: _moved_type(op, route, route.indices.shape[op.axis], ()),
    lowering.take_winners,
)
put_winners_p = NamedPrimitive(
    "segment_put_winners",
    Route,
    lambda op, route: _moved_type(op, route, op.data_rows, op.data_shards),
    lowering.put_winners,
)


def batch(
    primitive: NamedPrimitive[_Op, _Operands, _Results],
    op: _Op,
    operands: _Operands,
    axes: _Operands,
) -> tuple[_Results, _Results]:
    # Batched data stays where it is, even as a feature axis, if the rest have one entry per row.
    is_shared_by_row = not present(axes[1:]) and all(
        size == 1 for x in present(operands[1:]) for size in x.shape[op.axis + 1 :]
    )
    target = axes[0] if is_shared_by_row else 0

    def move(x: Array, axis: int | None) -> Array:
        return lax.expand_dims(x, [target]) if axis is None else jnp.moveaxis(x, axis, target)

    moved = operands._make(
        x if x is None else move(x, a) for x, a in zip(operands, axes, strict=True)
    )
    results = primitive.bind(op.along(op.axis + (target <= op.axis)), moved)
    return results, jax.tree.map(lambda _: target, results)


def winners_jvp(
    find: Callable[[Reduction], Winners[Array]],
    op: Reduction,
    primals: Operands[Array],
    tangents: Operands[Array],
) -> tuple[Winners[Array], Winners[Array] | None]:
    if not op.with_values or (tangents.data is None and tangents.fill is None):
        return find(op), None
    indices, values = find(op._replace(with_indices=True))
    assert indices is not None
    assert values is not None
    tangent = jnp.zeros_like(values)
    if tangents.data is not None:
        route = Route(tangents.data, indices, primals.ids, primals.offsets, primals.take)
        tangent = take_winners_p.bind(_routing_of(op, primals.data), route).x
    if tangents.fill is not None:
        tangent = jnp.where(indices == primals.rows(op), tangents.fill, tangent)
    return Winners(indices if op.with_indices else None, values), Winners(None, tangent)


def _routing_of(op: Reduction, data: Array) -> Routing:
    shards = layout.mesh_axes(layout.spec_of(jax.typeof(data))[op.axis])
    return Routing(op.axis, op.clip_ids, data.shape[op.axis], shards, op.implementation)


def drop_unused(op: _Keeper, used: tuple[bool | None, bool | None]) -> _Keeper:
    """Values alone are much cheaper, as after `stop_gradient` or with an index that is ignored."""
    indices, values = used
    return op.keeping(indices=bool(indices), values=bool(values))


def _put_back(op: Routing, cotangent: Array, data_type: ShapedArray, route: Route[Array]) -> Array:
    """The transpose of taking the winners."""
    shared = _shared_axes(op, data_type, cotangent)
    spec = layout.spec_of(jax.typeof(cotangent))
    if not shared or cotangent.size == 0 or any(spec[d] for d in shared):
        return _sum_over(shared, put_winners_p.bind(op, route._replace(x=cotangent)).x)

    # Data that a batch shares would get a gradient for each entry, only to have them added up. So
    # the entries' winners become further segments, which name the data's rows directly.
    rows = route.indices
    if route.take is not None:
        shards = layout.mesh_axes(layout.spec_of(jax.typeof(route.take))[op.axis])
        of_take = op._replace(data_rows=route.take.shape[op.axis], data_shards=shards)
        rows = take_winners_p.bind(of_take, Route(route.take + 1, rows, None, None, None)).x - 1

    def as_segments(x: Array) -> Array:
        x = jnp.broadcast_to(x, cotangent.shape)
        first, joined = op.axis - sum(d < op.axis for d in shared), sorted([*shared, op.axis])
        x = jnp.moveaxis(x, joined, range(first, first + len(joined)))
        return lax.expand_dims(lax.collapse(x, first, first + len(joined)), shared)

    return put_winners_p.bind(
        op, Route(as_segments(cotangent), as_segments(rows), None, None, None)
    ).x


def _take_again(op: Routing, cotangent: Array, x_type: ShapedArray, route: Route[Array]) -> Array:
    """The transpose of putting them back."""
    taken = take_winners_p.bind(op, route._replace(x=cotangent)).x
    return _sum_over(_shared_axes(op, x_type, taken), taken)


def _shared_axes(op: Routing, operand: ShapedArray, result: Array) -> list[int]:
    """Those along which the operand was broadcast."""
    return [d for d, size in enumerate(operand.shape) if d != op.axis and size != result.shape[d]]


def _sum_over(axes: list[int], x: Array) -> Array:
    return x.sum(axes, keepdims=True) if axes else x


reduce_p.def_batching(functools.partial(batch, reduce_p))
reduce_p.def_jvp(
    lambda op, primals, tangents: winners_jvp(
        lambda op: reduce_p.bind(op, primals), op, primals, tangents
    )
)
reduce_p.def_dropping(drop_unused)
take_winners_p.def_batching(functools.partial(batch, take_winners_p))
take_winners_p.def_transpose(_put_back)
put_winners_p.def_batching(functools.partial(batch, put_winners_p))
put_winners_p.def_transpose(_take_again)
