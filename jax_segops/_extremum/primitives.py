"""The primitives, with their rules for types, batching and differentiation.

The tangent of a result is that of its winner, which `take_winners_p` looks up. `put_winners_p` is
the transpose of that: it gives each result's cotangent to its winner.
"""

import functools
from collections.abc import Callable
from typing import Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.primitive import NamedPrimitive, shared_axes, sum_over
from jax_segops._core.shapes import broadcast_along, present, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._extremum import lowering
from jax_segops._extremum.operation import (
    Derivative,
    DerivativeOp,
    DerivativeOperands,
    Reduction,
    Winners,
)
from jax_segops._grouping.batching import batch
from jax_segops._grouping.operands import Operands


class _KeepsWinners(Protocol):
    def keeping(self, *, indices: bool, values: bool) -> Self: ...


_Keeper = TypeVar("_Keeper", bound=_KeepsWinners)


def winner_types(op: Reduction, operands: Operands[ShapedArray]) -> Winners[ShapedArray]:
    spec = replace(layout.common_spec(map(layout.spec_of, present(operands))), op.axis, None)
    indices = layout.result_type(operands, operands.result_shape(op), op.index_dtype, spec)
    values = indices.update(dtype=operands.data.dtype)
    return Winners(indices if op.with_indices else None, values if op.with_values else None)


def _derivative_type(
    op: DerivativeOp,
    operands: DerivativeOperands[ShapedArray],
    length: int,
    shards: layout.MeshAxes,
) -> Derivative[ShapedArray]:
    spec = layout.common_spec(map(layout.spec_of, present(operands)))
    shape = broadcast_along(op.axis, length, operands)
    return Derivative(
        layout.result_type(
            operands, shape, operands.x.dtype, replace(spec, op.axis, shards or None)
        )
    )


reduce_p = NamedPrimitive("segment_reduce", Operands, winner_types, lowering.reduce)
take_winners_p = NamedPrimitive(
    "segment_take_winners",
    DerivativeOperands,
    lambda op, operands: _derivative_type(op, operands, operands.indices.shape[op.axis], ()),
    lowering.take_winners,
)
put_winners_p = NamedPrimitive(
    "segment_put_winners",
    DerivativeOperands,
    lambda op, operands: _derivative_type(op, operands, op.data_rows, op.data_shards),
    lowering.put_winners,
)


def winners_jvp(
    find: Callable[[Reduction], Winners[Array]],
    op: Reduction,
    primals: Operands[Array],
    tangents: Operands[Array],
) -> tuple[Winners[Array], Winners[Array] | None]:
    if not op.with_values or not present([tangents.data, tangents.weights, tangents.fill]):
        return find(op), None
    indices, values = find(op._replace(with_indices=True))
    assert indices is not None
    assert values is not None

    def of_winners(x: Array, take: Array | None) -> Array:
        """Each winner's element of `x`, and zero for an empty segment."""
        shards = layout.mesh_axes(layout.spec_of(jax.typeof(x))[op.axis])
        derivative = DerivativeOp(op.axis, op.clip_ids, x.shape[op.axis], shards, op.implementation)
        operands = DerivativeOperands(x, indices, primals.ids, primals.offsets, take)
        return take_winners_p.bind(derivative, operands).x

    if tangents.data is None:
        tangent = jnp.zeros_like(values)
    else:
        tangent = of_winners(tangents.data, primals.take)
        if primals.weights is not None:
            tangent *= of_winners(primals.weights, None)
    if tangents.weights is not None:
        tangent += of_winners(tangents.weights, None) * of_winners(primals.data, primals.take)
    if tangents.fill is not None:
        tangent = jnp.where(indices == primals.rows(op), tangents.fill, tangent)
    return Winners(indices if op.with_indices else None, values), Winners(None, tangent)


def drop_unused(op: _Keeper, used: tuple[bool | None, bool | None]) -> _Keeper:
    """Drops the results that nothing uses, since values without indices are much cheaper.

    Indices go unused after `stop_gradient`, for example, or when the caller ignores them.
    """
    indices, values = used
    return op.keeping(indices=bool(indices), values=bool(values))


def _put_back(
    op: DerivativeOp,
    cotangent: Array,
    _: str,
    data_type: ShapedArray,
    operands: DerivativeOperands[Array],
) -> Array:
    """The transpose of `take_winners_p`."""
    shared = shared_axes(op.axis, data_type, cotangent)
    spec = layout.spec_of(jax.typeof(cotangent))
    if not shared or cotangent.size == 0 or any(spec[d] for d in shared):
        return sum_over(shared, put_winners_p.bind(op, operands._replace(x=cotangent)).x)

    # When the entries of a batch share the data, building a gradient for each entry only to sum
    # them would be wasteful. So treat the winners of all entries as the segments of one problem,
    # and scatter them at once.
    rows = operands.indices
    if operands.take is not None:
        shards = layout.mesh_axes(layout.spec_of(jax.typeof(operands.take))[op.axis])
        of_take = op._replace(data_rows=operands.take.shape[op.axis], data_shards=shards)
        rows = (
            take_winners_p.bind(
                of_take, DerivativeOperands(operands.take + 1, rows, None, None, None)
            ).x
            - 1
        )

    def as_segments(x: Array) -> Array:
        x = jnp.broadcast_to(x, cotangent.shape)
        first, joined = op.axis - sum(d < op.axis for d in shared), sorted([*shared, op.axis])
        x = jnp.moveaxis(x, joined, range(first, first + len(joined)))
        return lax.expand_dims(lax.collapse(x, first, first + len(joined)), shared)

    return put_winners_p.bind(
        op, DerivativeOperands(as_segments(cotangent), as_segments(rows), None, None, None)
    ).x


def _take_again(
    op: DerivativeOp,
    cotangent: Array,
    _: str,
    x_type: ShapedArray,
    operands: DerivativeOperands[Array],
) -> Array:
    """The transpose of `put_winners_p`."""
    taken = take_winners_p.bind(op, operands._replace(x=cotangent)).x
    return sum_over(shared_axes(op.axis, x_type, taken), taken)


reduce_p.def_batching(functools.partial(batch, reduce_p))
reduce_p.def_jvp(
    lambda op, primals, tangents: winners_jvp(
        lambda op: reduce_p.bind(op, primals), op, primals, tangents
    )
)
reduce_p.def_dead_code_rule(drop_unused)
take_winners_p.def_batching(functools.partial(batch, take_winners_p))
take_winners_p.def_transpose(["x"], _put_back)
put_winners_p.def_batching(functools.partial(batch, put_winners_p))
put_winners_p.def_transpose(["x"], _take_again)
