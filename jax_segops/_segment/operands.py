"""Checks the shapes of a call's arrays, and gives them one rank and one layout."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.shapes import MAX_INT32, Shape, exceeds_int32, replace
from jax_segops._segment.operation import Operands, Reduction


class Arrays(NamedTuple):
    """A request's arrays, in the shapes that they were given."""

    data: Array
    ids: Array | None
    offsets: Array | None
    take: Array | None
    where: Array | None
    fill: Array | None


def as_operands(op: Reduction, arrays: Arrays, data_name: str = "data") -> Operands[Array]:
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
        ids=None if ids is None else _beside("segment_ids", _as_signed(ids), of, shape, op.axis),
        offsets=None if offsets is None else _along(_as_signed(offsets), op.axis, data.ndim),
        take=None if take is None else _along(_as_signed(take), op.axis, data.ndim),
        mask=None if where is None else _beside("where", where, of, shape, op.axis),
    )
    if fill is not None and op.with_values:
        operands = operands._replace(fill=lax.broadcast_to_rank(fill.astype(data.dtype), data.ndim))
    return layout.align(operands, op.axis, whole=operands.not_by_row())


def _broadcast_over_ids(arrays: Arrays, axis: int) -> Arrays:
    """As in `jax.ops`, a scalar or a single row stands for all rows."""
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
    """Integers as int32 or int64. One that does not fit stays out of range, on the same side."""
    if x.dtype in (np.int32, np.int64):
        return x
    return (jnp.minimum(x, MAX_INT32) if x.dtype.itemsize >= 4 else x).astype(np.int32)


def _along(vector: Array, axis: int, ndim: int) -> Array:
    return lax.expand_dims(vector, replace(range(ndim), axis))


def _beside(name: str, x: Array, of: str, shape: Shape, axis: int) -> Array:
    """`x` with the rank of `shape`, and its length along `axis`."""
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
