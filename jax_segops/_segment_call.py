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
    data_type = _arguments.array_type("data", data)
    if data_type.ndim == 0:
        raise ValueError("data must have at least one axis, got a scalar. Use jnp.atleast_1d.")
    if data_type.dtype.kind == "c":
        raise TypeError(
            f"data must be ordered, got dtype {data_type.dtype}. Reduce jnp.abs(data) or data.real."
        )
    axis = _arguments.integer("axis", axis)
    if not -data_type.ndim <= axis < data_type.ndim:
        raise ValueError(
            f"axis must be from {-data_type.ndim} to {data_type.ndim - 1} for data of shape "
            f"{data_type.shape}, got {axis}."
        )
    ids_dtype = _arguments.array_type("segment_ids", segment_ids).dtype
    if not jnp.issubdtype(ids_dtype, jnp.integer):
        raise TypeError(f"segment_ids must be integers, got dtype {ids_dtype}. Use astype(int).")
    if (
        where is not None
        and (where_dtype := _arguments.array_type("where", where).dtype) != np.bool_
    ):
        raise TypeError(f"where must be bool, got dtype {where_dtype}. Use astype(bool).")
    if not isinstance(out_sharding, NamedSharding | PartitionSpec | None):
        raise TypeError(
            f"out_sharding must be a NamedSharding, a PartitionSpec or None, got {out_sharding!r}."
        )

    op = Reduction(
        axis=axis % data_type.ndim,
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
        filler = fill.astype(results[-1].dtype)
        select = _select_exactly if _order.is_float(filler.dtype) else jnp.where
        results[-1] = select(results[0] == rows, filler, results[-1])
    if out_sharding is not None:
        results = jax.sharding.reshard(results, out_sharding)
    return results


@jax.custom_jvp
def _select_exactly(condition: Array, x: Array, y: Array) -> Array:
    """`jnp.where` on bits: XLA selects narrow floats by way of wider ones, which rewrites NaNs."""
    return _order.from_bits(jnp.where(condition, _order.to_bits(x), _order.to_bits(y)), y.dtype)


@_select_exactly.defjvp
def _select_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    result = _select_exactly(*primals)
    return result, jnp.where(primals[0], tangents[1], tangents[2])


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
    if x.ndim == data.ndim and all(
        n in (1, full) for n, full in zip(x.shape, data.shape, strict=True)
    ):
        return jnp.broadcast_to(x, replace(x.shape, axis, rows))
    raise ValueError(
        f"{name} must have shape {(rows,)}, or have the rank of data and broadcast to its shape "
        f"{data.shape}; got shape {x.shape}. Check that axis={axis} is the axis to reduce."
    )
