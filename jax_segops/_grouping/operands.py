"""The arrays of a call that takes segments, and the checks of their shapes."""

import math
from typing import Generic, NamedTuple, Protocol, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.shapes import (
    MAX_INT32,
    Shape,
    Shaped,
    broadcast_along,
    exceeds_int32,
    present,
    replace,
)

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)


class Grouping(Protocol):
    """The static arguments that say which rows lie in which segment."""

    @property
    def axis(self) -> int: ...
    @property
    def num_segments(self) -> int: ...
    @property
    def clip_ids(self) -> bool: ...


class Operands(NamedTuple, Generic[_T]):
    """The arrays of a call. They have the same rank, and broadcast along all but the row axis.

    Exactly one of `ids` and `offsets` is given. With `take`, the rows to reduce are the rows of
    `data` that `take` lists. The ids, offsets, mask and result indices then refer to positions in
    `take`, not to rows of `data`.
    """

    data: _T
    ids: _T | None = None
    offsets: _T | None = None
    take: _T | None = None
    mask: _T | None = None
    # An empty segment's value, in the dtype of `data`. It has one entry along the axis of the rows.
    fill: _T | None = None

    def row_operand(self) -> str:
        """The name of an operand that has an entry for each row."""
        return "data" if self.take is None else "take"

    def without_row_axis(self) -> tuple[str, ...]:
        """The operands that have no entry for each row, and so are never split by rows."""
        return ("offsets", "fill") + ("data",) * (self.take is not None)

    def is_costly_to_broadcast(self, op: Grouping, batch: Shape) -> bool:
        """Whether the entries of `batch` share the offsets, or the data that `take` reads.

        Copying those for each entry could need far more memory than the rows and the result.
        """
        shared = [self.offsets, None if self.take is None else self.data]
        return any(math.prod(x.shape[: op.axis]) != math.prod(batch) for x in present(shared))

    def rows(self, op: Grouping) -> int:
        """The number of rows, which is also an empty segment's index."""
        return (self.data if self.take is None else self.take).shape[op.axis]

    def shape(self, op: Grouping) -> Shape:
        return broadcast_along(op.axis, self.rows(op), self)

    def result_shape(self, op: Grouping) -> Shape:
        return broadcast_along(op.axis, op.num_segments, self)


class Arrays(NamedTuple):
    """A request's arrays, in the shapes that they were given."""

    data: Array
    ids: Array | None
    offsets: Array | None
    take: Array | None
    where: Array | None
    fill: Array | None


def as_operands(op: Grouping, arrays: Arrays, data_name: str = "data") -> Operands[Array]:
    """Checks the shapes of `arrays`, and gives them one rank and one sharding."""
    if arrays.take is not None and arrays.take.ndim != 1:
        raise ValueError(f"take must be 1-D, got shape {arrays.take.shape}. Use ravel.")
    data, ids, offsets, take, where, fill = _broadcast_over_ids(arrays, op.axis)
    shape = data.shape if take is None else replace(data.shape, op.axis, *take.shape)
    for name, rows in {data_name: data.shape[op.axis], "take": shape[op.axis]}.items():
        if exceeds_int32(rows):
            raise ValueError(
                f"{name} must have at most 2**31 - 1 entries along axis, got {rows}. "
                "Split the call."
            )
    of = data_name if take is None else "the rows taken"
    operands = Operands(
        data=data,
        ids=None
        if ids is None
        else _fit_to_data("segment_ids", _as_signed(ids), of, shape, op.axis),
        offsets=None if offsets is None else _along(_as_signed(offsets), op.axis, data.ndim),
        take=None if take is None else _along(_as_signed(take), op.axis, data.ndim),
        mask=None if where is None else _fit_to_data("where", where, of, shape, op.axis),
    )
    if fill is not None:
        operands = operands._replace(fill=lax.broadcast_to_rank(fill.astype(data.dtype), data.ndim))
    return layout.align(operands, op.axis, whole=operands.without_row_axis())


def _broadcast_over_ids(arrays: Arrays, axis: int) -> Arrays:
    """Repeats a scalar or a single row once for each id, as `jax.ops` does."""
    data, ids, _, take, where, _ = arrays
    if data.ndim == 0:
        if ids is None or take is not None:
            raise ValueError("data must have an axis for offsets or take, got a scalar.")
        data, ids, where = data[None], ids.ravel(), None if where is None else where.ravel()
    if ids is not None and (ids.ndim == 1 or ids.ndim > axis):
        rows = ids.shape[min(axis, ids.ndim - 1)]
        if take is None and data.shape[axis] == 1:
            data = jnp.broadcast_to(data, replace(data.shape, axis, rows))
        elif take is not None and take.shape == (1,):
            take = jnp.broadcast_to(take, rows)
    return arrays._replace(data=data, ids=ids, take=take, where=where)


def _as_signed(x: Array) -> Array:
    """Converts integers to int32 unless they are int32 or int64 already.

    A value too large for int32 is clamped, so that it stays too large instead of wrapping around.
    """
    if x.dtype in (np.int32, np.int64):
        return x
    return (jnp.minimum(x, MAX_INT32) if x.dtype.itemsize >= 4 else x).astype(np.int32)


def _along(vector: Array, axis: int, ndim: int) -> Array:
    return lax.expand_dims(vector, replace(range(ndim), axis))


def _fit_to_data(name: str, x: Array, of: str, shape: Shape, axis: int) -> Array:
    """Gives `x` the rank of `shape` and its length along `axis`."""
    if x.shape == (shape[axis],):
        return _along(x, axis, len(shape))
    sizes = zip(x.shape, shape, strict=False)
    if axis < x.ndim <= len(shape) and all(n in (1, full) for n, full in sizes):
        x = lax.expand_dims(x, range(x.ndim, len(shape)))
        return jnp.broadcast_to(x, replace(x.shape, axis, shape[axis]))
    raise ValueError(
        f"{name} must have shape {(shape[axis],)}, or broadcast to the leading axes, up to axis at "
        f"least, of the shape {shape} of {of}; got shape {x.shape}. Check that axis={axis} is the "
        "axis to reduce."
    )
