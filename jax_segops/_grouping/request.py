"""Checks the arguments that all segment functions share."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.shapes import MAX_INT32, DType, Shape, exceeds_int32
from jax_segops._core.unstable import eval_context
from jax_segops._grouping.operands import Arrays, product_dtype

Mode = lax.GatherScatterMode | str | None
OutSharding = NamedSharding | PartitionSpec | None
_Results = TypeVar("_Results")


class Request(NamedTuple):
    """The arguments that the segment functions share, not yet checked."""

    data: object
    segment_ids: object = None
    num_segments: object = None
    offsets: object = None
    lengths: object = None
    take: object = None
    weights: object = None
    axis: object = 0
    where: object = None
    skip_nan: object = False
    fill_value: object = None
    bucket_size: object = None
    mode: Mode = None
    out_sharding: OutSharding = None
    implementation: object = None

    @classmethod
    def among(cls, given: Mapping[str, Any]) -> "Request":
        """Picks the shared arguments out of a public function's `locals()`."""
        return cls._make(map(given.get, cls._fields, _DEFAULTS))


_DEFAULTS = Request(data=None)


class Checked(NamedTuple):
    axis: int
    num_segments: int
    clip_ids: bool
    bucket_size: int | None
    # With weights, this is the type of the products.
    data_dtype: DType
    # `arrays.fill` is still None here, because its dtype depends on the operation.
    arrays: Arrays


def check_grouping(request: Request, data_name: str) -> Checked:
    """Checks the shared arguments, apart from whether the arrays' shapes match.

    `as_operands` checks that. It runs under `jit`, so a repeated eager call does not pay for it.
    """
    data, data_type = arguments.array(data_name, request.data)
    ids = integers("segment_ids", request.segment_ids)
    offsets, lengths = integers("offsets", request.offsets), integers("lengths", request.lengths)
    if (ids is None) + (offsets is None) + (lengths is None) != 2:
        ways = ("segment_ids", "offsets", "lengths")
        given = " and ".join(name for name in ways if getattr(request, name) is not None)
        raise TypeError(
            f"Pass exactly one of segment_ids, offsets and lengths, got {given or 'none'}."
        )
    size = request.bucket_size
    bucket_size = None if size is None else arguments.integer("bucket_size", size)
    if not isinstance(request.out_sharding, OutSharding):
        raise TypeError(
            "out_sharding must be a NamedSharding, a PartitionSpec or None, got "
            f"{request.out_sharding!r}."
        )
    axis = arguments.axis(request.axis, data_name, data_type.shape or (1,))
    num_segments = _count_segments(request.num_segments, axis, ids, offsets, lengths)
    clip_ids = _clips(request.mode) and ids is not None
    weights, dtype = None, data_type.dtype
    if request.weights is not None:
        weights, _ = arguments.array("weights", request.weights)
        dtype = product_dtype(data, weights)
    indices = map(_without_wrapping, (ids, offsets, lengths, integers("take", request.take)))
    arrays = Arrays._make((data, *indices, _mask(request.where), weights, None))
    return Checked(axis, num_segments, clip_ids, bucket_size, dtype, arrays)


def finished(results: _Results, out_sharding: OutSharding) -> _Results:
    """The last step of every segment function."""
    if out_sharding is None:
        results = jax.tree.map(_as_constant_if_vast_and_empty, results)
    else:
        results = jax.tree.map(lambda x: jax.sharding.reshard(x, out_sharding), results)
    return results


def _as_constant_if_vast_and_empty(x: Array) -> Array:
    """Spares XLA a compile time that grows with the other axes of an empty array.

    It takes many seconds for a program that computes f32[10**8, 0] from its inputs, and no time if
    that is a constant. But a constant does not stay on the devices of the inputs, so smaller arrays
    and those on a mesh are left alone.
    """
    is_vast = math.prod(n for n in x.shape if isinstance(n, int) and n) > 10**5
    return jnp.zeros_like(x) if x.size == 0 and is_vast and jax.typeof(x).sharding.mesh.empty else x


def integers(name: str, value: object) -> ArrayLike | None:
    if value is None:
        return None
    array, aval = arguments.array(name, value)
    if not jnp.issubdtype(aval.dtype, jnp.integer):
        is_mask = name == "take" and aval.dtype == np.bool_
        advice = "Pass a mask as where" if is_mask else "Use astype(int)"
        raise TypeError(f"{name} must be integers, got dtype {aval.dtype}. {advice}.")
    return array


def _without_wrapping(array: ArrayLike | None) -> ArrayLike | None:
    """Clamps 64-bit NumPy integers, which JAX would wrap around to 32 bits when x64 is off."""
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


def _length_along(name: str, array: ArrayLike, axis: int) -> int:
    shape: Shape = np.shape(array)
    if len(shape) != 1 and len(shape) <= axis:
        raise ValueError(
            f"{name} must be 1-D, or have the axes of data up to axis={axis} at least; got shape "
            f"{shape}."
        )
    return shape[min(axis, len(shape) - 1)]


def _count_segments(
    num_segments: object,
    axis: int,
    ids: ArrayLike | None,
    offsets: ArrayLike | None,
    lengths: ArrayLike | None,
) -> int:
    if ids is None:
        if lengths is not None:
            implied, rule = _length_along("lengths", lengths, axis), "len(lengths)"
        else:
            assert offsets is not None
            implied, rule = _length_along("offsets", offsets, axis) - 1, "len(offsets) - 1"
            if implied == -1:
                raise ValueError(
                    "offsets must have one more entry than there are segments, got shape "
                    f"{np.shape(offsets)}. For no segments, pass [0]."
                )
        if num_segments is not None and arguments.length("num_segments", num_segments) != implied:
            raise ValueError(
                f"num_segments must be {rule} = {implied}, got {num_segments}. Leave it out."
            )
        num_segments = implied
    elif num_segments is None:
        ids = arguments.concrete("num_segments", ids)
        with eval_context():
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
