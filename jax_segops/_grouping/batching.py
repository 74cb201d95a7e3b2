"""The `vmap` rule of every primitive that works along an axis of rows."""

from typing import NamedTuple, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.shapes import present


class _AlongAnAxis(Protocol):
    @property
    def axis(self) -> int: ...
    def along(self, axis: int) -> Self: ...


_Op = TypeVar("_Op", bound=_AlongAnAxis)
_Operands = TypeVar("_Operands", bound=NamedTuple)
_Results = TypeVar("_Results", bound=NamedTuple)


def batch(
    primitive: NamedPrimitive[_Op, _Operands, _Results],
    op: _Op,
    operands: _Operands,
    axes: _Operands,
) -> tuple[_Results, _Results]:
    # If only the data is batched and the other operands have one entry per row, the batch axis can
    # stay where it is, which saves a transpose. Otherwise it moves to the front.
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
