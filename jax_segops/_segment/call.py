"""From the arguments of a public function to the primitive, and back."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.shapes import MAX_INT32, exceeds_int32
from jax_segops._core.unstable import eval_context
from jax_segops._segment.operands import Arrays, as_operands
from jax_segops._segment.operation import Reduction, Winners
from jax_segops._segment.primitives import reduce_p

Mode = lax.GatherScatterMode | str | None
OutSharding = NamedSharding | PartitionSpec | None
_Results = TypeVar("_Results")


class Request(NamedTuple):
    """The arguments that all segment functions share, not yet checked."""

    data: object
    segment_ids: object
    num_segments: object
    offsets: object
    axis: object
    where: object
    skip_nan: object
    mode: Mode
    out_sharding: OutSharding
    implementation: object
    take: object = None
    fill_value: object = None
    bucket_size: object = None


def reduce(
    request: Request, *, smallest: bool, with_indices: bool, with_values: bool
) -> Winners[Array]:
    """`fill_value` applies to the values if there are any, and otherwise to the indices."""
    op, arrays = check(
        request, smallest=smallest, with_indices=with_indices, with_values=with_values
    )
    return _reduce(arrays, op, request.out_sharding)


@arguments.as_one_step
def _reduce(arrays: Arrays, op: Reduction, out_sharding: OutSharding) -> Winners[Array]:
    operands = as_operands(op, arrays)
    indices, values = reduce_p.bind(op, operands)
    if arrays.fill is not None and not op.with_values:
        assert indices is not None
        indices = jnp.where(
            indices == operands.rows(op), arrays.fill.astype(op.index_dtype), indices
        )
    return resharded(Winners(indices, values), out_sharding)


def resharded(results: _Results, out_sharding: OutSharding) -> _Results:
    if out_sharding is not None:
        results = jax.tree.map(lambda x: jax.sharding.reshard(x, out_sharding), results)
    return results


def check(
    request: Request,
    *,
    smallest: bool,
    with_indices: bool,
    with_values: bool,
    data_name: str = "data",
) -> tuple[Reduction, Arrays]:
    """Checks of shapes wait for `as_operands`, so that a repeated eager call skips them."""
    data, data_type = arguments.array("data", request.data)
    if data_type.dtype.kind == "c":
        raise TypeError(
            f"data must be ordered, got dtype {data_type.dtype}. Reduce jnp.abs(data) or data.real."
        )
    ids, offsets = (
        integers("segment_ids", request.segment_ids),
        integers("offsets", request.offsets),
    )
    if (ids is None) == (offsets is None):
        given = "neither" if ids is None else "both"
        raise TypeError(f"Pass exactly one of segment_ids and offsets, got {given}.")
    if request.bucket_size is not None:
        arguments.integer("bucket_size", request.bucket_size)
    if not isinstance(request.out_sharding, OutSharding):
        raise TypeError(
            "out_sharding must be a NamedSharding, a PartitionSpec or None, got "
            f"{request.out_sharding!r}."
        )
    op = Reduction(
        axis=arguments.axis(request.axis, data_name, data_type.shape or (1,)),
        num_segments=_count_segments(request.num_segments, ids, offsets),
        smallest=smallest,
        skip_nan=arguments.flag("skip_nan", request.skip_nan),
        clip_ids=_clips(request.mode) and offsets is None,
        with_indices=with_indices,
        with_values=with_values,
        index_dtype=arguments.index_dtype(),
        implementation=arguments.implementation(request.implementation),
    )
    fill = None
    if request.fill_value is not None:
        dtype = data_type.dtype if with_values else op.index_dtype
        fill = arguments.fill_value(request.fill_value, dtype)
    ids, offsets, take = map(_without_wrapping, (ids, offsets, integers("take", request.take)))
    return op, Arrays._make((data, ids, offsets, take, _mask(request.where), fill))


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


def _count_segments(num_segments: object, ids: ArrayLike | None, offsets: ArrayLike | None) -> int:
    if offsets is not None:
        shape = np.shape(offsets)
        if len(shape) != 1 or shape[0] == 0:
            raise ValueError(
                f"offsets must be 1-D, with one more entry than there are segments; got shape "
                f"{shape}."
            )
        if (
            num_segments is not None
            and arguments.length("num_segments", num_segments) != shape[0] - 1
        ):
            raise ValueError(
                f"num_segments must be len(offsets) - 1 = {shape[0] - 1}, got {num_segments}. "
                "Leave it out."
            )
        num_segments = shape[0] - 1
    elif num_segments is None:
        assert ids is not None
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
