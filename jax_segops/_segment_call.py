"""From the arguments of a public segment function to the primitive, and back."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec

from jax_segops import _arguments, _layout, _order, _primitives
from jax_segops._operations import MAX_INT32, Reduction, exceeds_int32, replace


def reduce(
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    bucket_size: Any,
    axis: Any,
    where: Any,
    skip_nan: Any,
    fill_value: Any,
    mode: Any,
    out_sharding: Any,
    implementation: Any,
    *,
    smallest: bool,
    with_values: bool,
) -> list[Array]:
    """Returns the indices, and the values if asked. `fill_value` applies to the last of them.

    Checks of shapes wait until tracing, so that a repeated eager call skips them.
    """
    data, data_type = _arguments.array("data", data)
    if data_type.dtype.kind == "c":
        raise TypeError(
            f"data must be ordered, got dtype {data_type.dtype}. Reduce jnp.abs(data) or data.real."
        )
    segment_ids, ids_type = _arguments.array("segment_ids", segment_ids)
    ids_dtype = ids_type.dtype
    if not jnp.issubdtype(ids_dtype, jnp.integer):
        raise TypeError(f"segment_ids must be integers, got dtype {ids_dtype}. Use astype(int).")
    if where is not None:
        where, where_type = _arguments.array("where", where)
        if where_type.dtype != np.bool_:
            raise TypeError(f"where must be bool, got dtype {where_type.dtype}. Use astype(bool).")
    if bucket_size is not None:
        _arguments.integer("bucket_size", bucket_size)
    if not isinstance(out_sharding, NamedSharding | PartitionSpec | None):
        raise TypeError(
            f"out_sharding must be a NamedSharding, a PartitionSpec or None, got {out_sharding!r}."
        )

    op = Reduction(
        axis=_arguments.axis(axis, "data", data_type.shape or (1,)),
        num_segments=_count_segments(num_segments, segment_ids),
        smallest=smallest,
        skip_nan=_arguments.flag("skip_nan", skip_nan),
        clip_ids=_clips(mode),
        with_values=with_values,
        index_dtype=_arguments.index_dtype(),
        implementation=_arguments.implementation(implementation),
    )
    if fill_value is not None:
        dtype = data_type.dtype if with_values else op.index_dtype
        fill_value = _arguments.fill_value(fill_value, dtype)
    if isinstance(segment_ids, np.ndarray) and segment_ids.dtype.itemsize > ids_dtype.itemsize:
        # Without x64, JAX would wrap 64-bit ids on their way in.
        segment_ids = np.clip(segment_ids, -1 if ids_dtype.kind == "i" else 0, MAX_INT32)
    # As one step, so that jax_debug_nans and jax_debug_infs see only the results.
    with jax.disable_jit(False):
        results: list[Array] = _reduce(data, segment_ids, where, fill_value, op, out_sharding)
    return results


def _count_segments(num_segments: Any, ids: Any) -> int:
    if num_segments is None:
        ids = _arguments.concrete("num_segments", ids)
        with jax.core.eval_context():
            num_segments = max(int(np.max(ids)) + 1, 0) if np.size(ids) else 0
    count = _arguments.length("num_segments", num_segments)
    if exceeds_int32(count):
        raise ValueError(f"num_segments must be at most 2**31 - 1, got {count}. Split the call.")
    return count


def _clips(mode: Any) -> bool:
    try:
        return (
            mode is not None and lax.GatherScatterMode.from_any(mode) == lax.GatherScatterMode.CLIP
        )
    except ValueError:
        raise ValueError(
            'mode must be "drop", "fill", "clip", "promise_in_bounds", a GatherScatterMode or '
            f"None, got {mode!r}."
        ) from None


@functools.partial(jax.jit, static_argnums=(4, 5), inline=True)
def _reduce(
    data: Array,
    ids: Array,
    where: Array | None,
    fill: Array | None,
    op: Reduction,
    out_sharding: Any,
) -> list[Array]:
    data, ids = jnp.asarray(data), jnp.asarray(ids)
    if data.ndim == 0:
        data, ids, where = data[None], ids.ravel(), None if where is None else where.ravel()
    if data.shape[op.axis] == 1 and (ids.ndim == 1 or ids.ndim > op.axis):
        rows = ids.shape[op.axis if ids.ndim > 1 else 0]
        data = jnp.broadcast_to(data, replace(data.shape, op.axis, rows))
    rows = data.shape[op.axis]
    if exceeds_int32(rows):
        raise ValueError(
            f"data must have at most 2**31 - 1 entries along axis, got {rows}. Split the call."
        )
    operands = [data, _beside_data("segment_ids", _as_signed(ids), data, op.axis)]
    if where is not None:
        operands.append(_beside_data("where", where, data, op.axis))
    results: list[Array] = _primitives.reduce_p.bind(*_layout.align(operands), op=op)
    if fill is not None:
        filler = jnp.asarray(fill).astype(results[-1].dtype)
        select = _primitives.select_p.bind if _order.is_float(filler.dtype) else jnp.where
        results[-1] = select(
            *_layout.align(jnp.broadcast_arrays(results[0] == rows, filler, results[-1]))
        )
    if out_sharding is not None:
        results = jax.sharding.reshard(results, out_sharding)
    return results


def _as_signed(ids: Array) -> Array:
    """Ids as int32 or int64. One that does not fit stays out of range, on the same side."""
    if ids.dtype in (np.int32, np.int64):
        return ids
    return (jnp.minimum(ids, MAX_INT32) if ids.dtype.itemsize >= 4 else ids).astype(np.int32)


def _beside_data(name: str, x: Array, data: Array, axis: int) -> Array:
    """`x` with the rank of `data`, and its length along `axis`."""
    rows = data.shape[axis]
    if x.shape == (rows,):
        return lax.expand_dims(x, [d for d in range(data.ndim) if d != axis])
    if axis < x.ndim <= data.ndim and all(
        n in (1, full) for n, full in zip(x.shape, data.shape, strict=False)
    ):
        x = lax.expand_dims(x, range(x.ndim, data.ndim))
        return jnp.broadcast_to(x, replace(x.shape, axis, rows))
    raise ValueError(
        f"{name} must have shape {(rows,)}, or broadcast to the leading axes of data's shape "
        f"{data.shape}, axis included; got shape {x.shape}. Check that axis={axis} is the axis to "
        "reduce."
    )
