"""From the arguments of a public function to the primitive, and back."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout
from jax_segops._core.shapes import MAX_INT32, exceeds_int32, replace
from jax_segops._segment.operation import Operands, Reduction, Winners
from jax_segops._segment.primitives import reduce_p

Mode = lax.GatherScatterMode | str | None
OutSharding = NamedSharding | PartitionSpec | None


class Request(NamedTuple):
    """A public function's arguments, not yet checked."""

    data: object
    segment_ids: object
    num_segments: object
    bucket_size: object
    mode: Mode
    out_sharding: OutSharding
    axis: object
    where: object
    skip_nan: object
    fill_value: object
    implementation: object


class _Arrays(NamedTuple):
    data: Array
    ids: Array
    where: Array | None
    fill: Array | None


def reduce(request: Request, *, smallest: bool, with_values: bool) -> Winners[Array]:
    """`fill_value` applies to the values if there are any, and otherwise to the indices.

    Checks of shapes wait until tracing, so that a repeated eager call skips them.
    """
    data, data_type = arguments.array("data", request.data)
    if data_type.dtype.kind == "c":
        raise TypeError(
            f"data must be ordered, got dtype {data_type.dtype}. Reduce jnp.abs(data) or data.real."
        )
    ids = _integers("segment_ids", request.segment_ids)
    if request.bucket_size is not None:
        arguments.integer("bucket_size", request.bucket_size)
    if not isinstance(request.out_sharding, OutSharding):
        raise TypeError(
            "out_sharding must be a NamedSharding, a PartitionSpec or None, got "
            f"{request.out_sharding!r}."
        )
    op = Reduction(
        axis=arguments.axis(request.axis, "data", data_type.shape or (1,)),
        num_segments=_count_segments(request.num_segments, ids),
        smallest=smallest,
        skip_nan=arguments.flag("skip_nan", request.skip_nan),
        clip_ids=_clips(request.mode),
        with_values=with_values,
        index_dtype=arguments.index_dtype(),
        implementation=arguments.implementation(request.implementation),
    )
    fill = None
    if request.fill_value is not None:
        dtype = data_type.dtype if with_values else op.index_dtype
        fill = arguments.fill_value(request.fill_value, dtype)
    return _reduce(
        (data, _without_wrapping(ids), _mask(request.where), fill), op, request.out_sharding
    )


def _integers(name: str, value: object) -> ArrayLike:
    array, aval = arguments.array(name, value)
    if not jnp.issubdtype(aval.dtype, jnp.integer):
        raise TypeError(f"{name} must be integers, got dtype {aval.dtype}. Use astype(int).")
    return array


def _without_wrapping(array: ArrayLike) -> ArrayLike:
    """Without x64, JAX would wrap 64-bit NumPy integers on their way in."""
    if isinstance(array, np.ndarray) and array.dtype.itemsize > arguments.index_dtype().itemsize:
        clipped: ArrayLike = np.clip(array, -1 if array.dtype.kind == "i" else 0, MAX_INT32)
        return clipped
    return array


def _mask(where: object) -> ArrayLike | None:
    if where is None:
        return None
    array, aval = arguments.array("where", where)
    if aval.dtype != np.bool_:
        raise TypeError(f"where must be bool, got dtype {aval.dtype}. Use astype(bool).")
    return array


def _count_segments(num_segments: object, ids: ArrayLike) -> int:
    if num_segments is None:
        ids = arguments.concrete("num_segments", ids)
        with jax.core.eval_context():
            num_segments = max(int(np.max(ids)) + 1, 0) if np.size(ids) else 0
    count = arguments.length("num_segments", num_segments)
    if exceeds_int32(count):
        raise ValueError(f"num_segments must be at most 2**31 - 1, got {count}. Split the call.")
    return count


def _clips(mode: Mode) -> bool:
    try:
        return (
            mode is not None and lax.GatherScatterMode.from_any(mode) == lax.GatherScatterMode.CLIP
        )
    except ValueError:
        raise ValueError(
            'mode must be "drop", "fill", "clip", "promise_in_bounds", a GatherScatterMode or '
            f"None, got {mode!r}."
        ) from None


@arguments.as_one_step
def _reduce(arrays: tuple[Array, ...], op: Reduction, out_sharding: OutSharding) -> Winners[Array]:
    data, ids, where, fill = _Arrays(*arrays)
    operands = _as_operands(data, ids, where, op.axis)
    if fill is not None and op.with_values:
        operands = operands._replace(
            fill=lax.broadcast_to_rank(fill.astype(data.dtype), operands.data.ndim)
        )
    winners = reduce_p.bind(op, layout.align(operands))
    if fill is not None and not op.with_values:
        is_empty = winners.indices == operands.rows(op)
        winners = Winners(jnp.where(is_empty, fill.astype(op.index_dtype), winners.indices), None)
    if out_sharding is not None:
        winners = jax.tree.map(lambda x: jax.sharding.reshard(x, out_sharding), winners)
    return winners


def _as_operands(data: Array, ids: Array, where: Array | None, axis: int) -> Operands[Array]:
    if data.ndim == 0:
        data, ids, where = data[None], ids.ravel(), None if where is None else where.ravel()
    if data.shape[axis] == 1 and (ids.ndim == 1 or ids.ndim > axis):
        data = jnp.broadcast_to(data, replace(data.shape, axis, ids.shape[min(axis, ids.ndim - 1)]))
    if exceeds_int32(rows := data.shape[axis]):
        raise ValueError(
            f"data must have at most 2**31 - 1 entries along axis, got {rows}. Split the call."
        )
    return Operands(
        data=data,
        ids=_beside_data("segment_ids", _as_signed(ids), data, axis),
        mask=None if where is None else _beside_data("where", where, data, axis),
    )


def _as_signed(ids: Array) -> Array:
    """Ids as int32 or int64. One that does not fit stays out of range, on the same side."""
    if ids.dtype in (np.int32, np.int64):
        return ids
    return (jnp.minimum(ids, MAX_INT32) if ids.dtype.itemsize >= 4 else ids).astype(np.int32)


def _beside_data(name: str, x: Array, data: Array, axis: int) -> Array:
    """`x` with the rank of `data`, and its length along `axis`."""
    rows = data.shape[axis]
    if x.shape == (rows,):
        return lax.expand_dims(x, replace(range(data.ndim), axis))
    sizes = zip(x.shape, data.shape, strict=False)
    if axis < x.ndim <= data.ndim and all(n in (1, full) for n, full in sizes):
        x = lax.expand_dims(x, range(x.ndim, data.ndim))
        return jnp.broadcast_to(x, replace(x.shape, axis, rows))
    raise ValueError(
        f"{name} must have shape {(rows,)}, or broadcast to the leading axes of data's shape "
        f"{data.shape}, axis included; got shape {x.shape}. Check that axis={axis} is the axis to "
        "reduce."
    )
