"""What the user gave: the arguments that all segment functions share, checked one by one."""

import dataclasses
import math
from collections.abc import Callable
from typing import Concatenate, Generic, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.shapes import MAX_INT32, DType, Shape, exceeds_int32
from jax_segops._core.unstable import eval_context

Mode = lax.GatherScatterMode | str | None
OutSharding = NamedSharding | PartitionSpec | None

# Any kind of array outside `compiled`, and a JAX array inside it.
_A = TypeVar("_A", bound=ArrayLike)
_Static = ParamSpec("_Static")
_Results = TypeVar("_Results")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Request(Generic[_A]):
    """The arrays have the shapes that they were given."""

    # What the function calls its data, for error messages.
    data_name: str = jax.tree.static()
    # That of the data, or of its products with the weights or the queries.
    dtype: DType = jax.tree.static()
    axis: int = jax.tree.static()
    num_segments: int = jax.tree.static()
    clip_ids: bool = jax.tree.static()
    # As in `jax.ops`, a scalar's ids are one flat list, unless the user named an axis other than 0.
    flattens_ids: bool = jax.tree.static()

    data: _A
    ids: _A | None
    offsets: _A | None
    lengths: _A | None
    take: _A | None
    weights: _A | None
    where: _A | None
    fill: _A | None = None
    queries: _A | None = None


def check_request(
    data: object,
    segment_ids: object,
    num_segments: object,
    offsets: object,
    lengths: object,
    axis: object,
    where: object,
    mode: Mode,
    take: object = None,
    weights: object = None,
    data_name: str = "data",
) -> Request[ArrayLike]:
    """Checks all but whether the arrays' shapes match.

    `as_operands` checks that. It runs under `jit`, so a repeated eager call does not pay for it.
    """
    data, data_type = arguments.array(data_name, data)
    ways = {"segment_ids": segment_ids, "offsets": offsets, "lengths": lengths}
    given = {name: integers(name, x) for name, x in ways.items() if x is not None}
    if len(given) != 1:
        raise TypeError(
            "Pass exactly one of segment_ids, offsets and lengths, got "
            f"{' and '.join(given) or 'none'}."
        )
    shaped, shape = data_name, data_type.shape
    if (
        not shape
        and segment_ids is not None
        and axis is not None
        and arguments.integer("axis", axis)
    ):
        shaped, shape = "segment_ids", np.shape(given["segment_ids"])
    axis = arguments.axis(axis, shaped, shape or (1,))
    weights = None if weights is None else arguments.array("weights", weights)[0]
    return Request(
        data_name=data_name,
        dtype=data_type.dtype if weights is None else product_dtype(data, "weights", weights),
        axis=axis,
        num_segments=_count_segments(num_segments, axis, *next(iter(given.items()))),
        clip_ids=_clips(mode) and segment_ids is not None,
        flattens_ids=not shape,
        data=data,
        ids=given.get("segment_ids"),
        offsets=given.get("offsets"),
        lengths=given.get("lengths"),
        take=None if take is None else integers("take", take),
        weights=weights,
        where=None if where is None else _mask(where),
    )


def with_fill_value(request: Request[ArrayLike], value: object, dtype: DType) -> Request[ArrayLike]:
    """Checks that the fill value suits a result of `dtype`, and adds it to the request."""
    if value is None:
        return request
    return dataclasses.replace(request, fill=arguments.fill_value(value, dtype))


def compiled(
    function: Callable[Concatenate[Request[Array], _Static], _Results],
) -> Callable[Concatenate[Request[ArrayLike], OutSharding, _Static], _Results]:
    """Runs `function(request, *static arguments)` under `jit`, and shards its results."""

    def finish(
        request: Request[Array], sharding: OutSharding, /, *args: _Static.args, **_: _Static.kwargs
    ) -> _Results:
        results = function(request, *args, **_)
        if sharding is None:
            results = jax.tree.map(_as_constant_if_vast_and_empty, results)
        else:
            results = jax.tree.map(lambda x: jax.sharding.reshard(x, sharding), results)
        return results

    finish.__name__ = function.__name__
    jitted = arguments.always_jitted(finish)

    def run(
        request: Request[ArrayLike],
        sharding: OutSharding,
        /,
        *args: _Static.args,
        **_: _Static.kwargs,
    ) -> _Results:
        if not isinstance(sharding, OutSharding):
            raise TypeError(
                f"out_sharding must be a NamedSharding, a PartitionSpec or None, got {sharding!r}."
            )
        return jitted(request, sharding, *args, **_)

    return run


def _as_constant_if_vast_and_empty(x: Array) -> Array:
    """Spares XLA a compile time that grows with the other axes of an empty array.

    It takes many seconds for a program that computes f32[10**8, 0] from its inputs, and no time if
    that is a constant. But a constant does not stay on the devices of the inputs, so smaller arrays
    and those on a mesh are left alone.
    """
    is_vast = math.prod(n for n in x.shape if isinstance(n, int) and n) > 10**5
    return jnp.zeros_like(x) if x.size == 0 and is_vast and jax.typeof(x).sharding.mesh.empty else x


def product_dtype(data: ArrayLike, name: str, factor: ArrayLike) -> DType:
    try:
        with jax.numpy_dtype_promotion("standard"):
            return np.dtype(jnp.result_type(data, factor))
    except ValueError:
        raise TypeError(
            f"{name} must have a dtype that promotes with the {jnp.result_type(data)} of data, "
            f"got {jnp.result_type(factor)}. Convert one of them with astype."
        ) from None


def integers(name: str, value: object) -> ArrayLike:
    # An id or offset that needs 64 bits is out of range, and stays so if it is clamped.
    array, aval = arguments.array(
        name, value, narrow=lambda x: np.clip(np.float64(x), -1, MAX_INT32).astype(np.int32)
    )
    if not jnp.issubdtype(aval.dtype, jnp.integer):
        is_mask = name == "take" and aval.dtype == np.bool_
        advice = "Pass a mask as where" if is_mask else "Use astype(int)"
        raise TypeError(f"{name} must be integers, got dtype {aval.dtype}. {advice}.")
    return array


def _mask(where: object) -> ArrayLike:
    array, aval = arguments.array("where", where)
    if aval.dtype != np.bool_:
        raise TypeError(f"where must be bool, got dtype {aval.dtype}. Use astype(bool).")
    return array


def _count_segments(num_segments: object, axis: int, name: str, array: ArrayLike) -> int:
    """`array` is the argument `name`: the segment ids, the offsets or the lengths."""
    if name != "segment_ids":
        shape: Shape = np.shape(array)
        if len(shape) != 1 and len(shape) <= axis:
            raise ValueError(
                f"{name} must be 1-D, or have the axes of data up to axis={axis} at least; got "
                f"shape {shape}."
            )
        implied = shape[min(axis, len(shape) - 1)] - (name == "offsets")
        if implied == -1:
            raise ValueError(
                f"offsets must have one more entry than there are segments, got shape {shape}. "
                "For no segments, pass [0]."
            )
        if num_segments is not None and arguments.length("num_segments", num_segments) != implied:
            rule = "len(offsets) - 1" if name == "offsets" else "len(lengths)"
            raise ValueError(
                f"num_segments must be {rule} = {implied}, got {num_segments}. Leave it out."
            )
        num_segments = implied
    elif num_segments is None:
        ids = arguments.concrete("num_segments", array)
        with eval_context():
            num_segments = max(int(np.max(arguments.stored(ids))) + 1, 0) if np.size(ids) else 0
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
