"""What the user gave: the arguments that all segment functions share, checked and then aligned."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.arguments import Mode, OutSharding
from jax_segops._core.indexing import broadcast_to
from jax_segops._core.shapes import (
    MAX_INT32,
    DType,
    Shape,
    eval_context,
    exceeds_int32,
    present,
    splice,
)
from jax_segops._grouping.operands import Operands, aligned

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

    def ordered(self) -> Self:
        """Refuses complex numbers."""
        if self.dtype.kind == "c":
            name = self.data_name if jnp.iscomplexobj(self.data) else "weights"
            raise TypeError(
                f"{name} must be ordered, got dtype {self.dtype}. Pass jnp.abs({name}) or "
                f"{name}.real."
            )
        return self

    def with_fill(self, value: object, dtype: DType) -> Self:
        """Checks that the fill value suits a result of `dtype`, and adds it to the request."""
        return self if value is None else replace(self, fill=arguments.fill_value(value, dtype))  # type: ignore[arg-type]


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
    if not shape and axis is not None and arguments.integer("axis", axis) != 0:
        shaped, shape = next((name, np.shape(x)) for name, x in given.items())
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


def compiled(
    function: Callable[Concatenate[Request[Array], _Static], _Results],
) -> Callable[Concatenate[Request[ArrayLike], OutSharding, _Static], _Results]:
    """Runs `function(request, *static arguments)` under `jit`, and shards its results."""

    def finish(request: Request[Array], sharding: OutSharding, /, *args: Any) -> _Results:
        results = function(request, *args)  # type: ignore[call-arg]
        if sharding is None:
            results = jax.tree.map(_as_constant_if_vast_and_empty, results)
        else:
            results = jax.tree.map(lambda x: jax.sharding.reshard(x, sharding), results)
        return results

    finish.__name__ = function.__name__
    jitted = arguments.always_jitted(finish)

    def run(
        request: Request[ArrayLike], sharding: OutSharding, /, *args: Any, **_: Any
    ) -> _Results:
        if not isinstance(sharding, OutSharding):
            raise TypeError(
                f"out_sharding must be a NamedSharding, a PartitionSpec or None, got {sharding!r}."
            )
        return jitted(request, sharding, *args)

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


def as_operands(
    request: Request[Array], *, offers_take: bool = True, fills: bool = False
) -> Operands[Array]:
    """Checks that the arrays' shapes match, and gives them one rank.

    `offers_take` says whether the function has the argument `take`, and `fills` whether the
    primitive writes the fill value.
    """
    if request.take is not None and request.take.ndim != 1:
        raise ValueError(
            f"take must be 1-D, got shape {request.take.shape}. For a batch of graphs, use "
            "jax.vmap. For an [N, k] table of neighbours, pass take=table.ravel() and "
            "lengths=jnp.full(N, k)."
        )
    request = _broadcast_over_ids(request, offers_take)
    axis, take = request.axis, request.take
    data, weights, queries = request.data, request.weights, request.queries
    if weights is not None or queries is not None:
        data, weights, queries = jax.tree.map(
            lambda x: _as_factor(x, request.dtype), (data, weights, queries)
        )
    shape = data.shape if take is None else splice(data.shape, axis, *take.shape)
    arguments.check_rows(request.data_name, data.shape[axis])
    arguments.check_rows("take", shape[axis])
    # Along the axes after the rows, a length of 1 in the data is repeated to fit the other arrays.
    others = [weights, queries, request.ids, request.offsets, request.lengths, request.where]
    for x in present(others):
        shape = tuple(
            x.shape[d] if axis < d < x.ndim and n == 1 else n for d, n in enumerate(shape)
        )
    of = request.data_name if take is None else "the rows taken"

    def advice(name: str, x: Array) -> str:
        if name in ("offsets", "lengths"):
            return f" For a batch of {name}, that is usually {name}.ndim - 1."
        sets_rows = name == "segment_ids" or request.ids is None
        if offers_take and of == "data" and sets_rows and x.ndim == 1:
            return " If it has an entry per edge, and data one per node, pass the senders as take=."
        return ""

    def fit(name: str, x: Array | None, length: int = shape[axis]) -> Array | None:
        return x if x is None else _fit_to_data(name, x, length, of, shape, axis, advice(name, x))

    fill = None
    if fills and request.fill is not None:
        fill = lax.broadcast_to_rank(request.fill.astype(data.dtype), data.ndim)
    return aligned(
        Operands(
            axis=axis,
            num_segments=request.num_segments,
            clip_ids=request.clip_ids,
            data=data,
            ids=fit("segment_ids", _as_signed(request.ids)),
            offsets=fit("offsets", _as_signed(request.offsets), request.num_segments + 1),
            lengths=fit("lengths", _as_signed(request.lengths), request.num_segments),
            take=fit("take", _as_signed(take)),
            mask=fit("where", request.where),
            weights=fit("weights", weights),
            fill=fill,
            per_segment=fit("queries", queries, request.num_segments),
        )
    )


def _as_factor(x: Array, dtype: DType) -> Array:
    # `membership.weighted` says why XLA must not see that a factor was bools.
    factor = x.astype(dtype)
    return lax.optimization_barrier(factor) if x.dtype == np.bool_ else factor


def _broadcast_over_ids(request: Request[Array], offers_take: bool) -> Request[Array]:
    """Repeats a scalar or a single row once for each id, as `jax.ops` does."""
    if request.data.ndim == 0:
        if request.ids is None or request.take is not None:
            raise ValueError("data must have an axis for offsets, lengths or take, got a scalar.")
        if not request.flattens_ids:
            return replace(request, data=broadcast_to(request.data, request.ids.shape))
        if (weights := request.weights) is not None:
            arguments.check_broadcast("weights", weights, "segment_ids", request.ids.shape)
            request = replace(request, weights=broadcast_to(weights, request.ids.shape))
        request = jax.tree.map(jnp.ravel, request)
    axis, data, ids, take = request.axis, request.data, request.ids, request.take
    if ids is not None and (ids.ndim == 1 or ids.ndim > axis):
        rows = ids.shape[min(axis, ids.ndim - 1)]
        if take is None and data.shape[axis] == 1 and rows != 1:
            if offers_take and data.size != 1:  # Taking the row again and again builds no copies.
                take = jnp.zeros(rows, np.int32)
            else:
                data = broadcast_to(data, splice(data.shape, axis, rows))
        elif take is not None and take.shape == (1,):
            take = jnp.broadcast_to(take, rows)
    return replace(request, data=data, take=take)


def _as_signed(x: Array | None) -> Array | None:
    """Converts integers to int32 unless they are int32 or int64 already.

    A value too large for int32 is clamped, so that it stays too large instead of wrapping around.
    """
    if x is None or x.dtype in (np.int32, np.int64):
        return x
    return (jnp.minimum(x, MAX_INT32) if x.dtype.itemsize >= 4 else x).astype(np.int32)


def _fit_to_data(
    name: str, x: Array, length: int, of: str, shape: Shape, axis: int, advice: str
) -> Array:
    """Gives `x` the rank of `shape`, and `length` along `axis`."""
    if x.shape == (length,):
        return lax.expand_dims(x, splice(range(len(shape)), axis))
    sizes = zip(x.shape, splice(shape, axis, length), strict=False)
    if axis < x.ndim <= len(shape) and all(n in (1, full) for n, full in sizes):
        x = lax.expand_dims(x, range(x.ndim, len(shape)))
        return broadcast_to(x, splice(x.shape, axis, length))
    if x.ndim == 0:
        advice = f"For one value in all rows, pass it with shape {(1,) * (axis + 1)}."
    elif x.ndim > len(shape) and name == "weights":
        advice = "For an outer product, give the data a unit axis, as in data[:, None]."
    elif axis < x.ndim <= len(shape) and x.shape[: axis + 1] == (*shape[:axis], length):
        advice = "Its later axes must each have the length of the data's, or 1."
    else:
        advice = f"Check that axis={axis} is the axis to reduce.{advice}"
    raise ValueError(
        f"{name} must have shape {(length,)}, or broadcast to the leading axes, up to axis at "
        f"least, of the shape {shape} of {of}; got shape {x.shape}. {advice}"
    )
