"""Turns a request into operands: checks that its arrays' shapes match, and gives them one rank."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import arguments, layout
from jax_segops._core.broadcasting import broadcast_to
from jax_segops._core.shapes import MAX_INT32, DType, Shape, present, splice
from jax_segops._grouping.operands import Operands, aligned
from jax_segops._grouping.request import Request


def as_operands(request: Request[Array], *, offers_take: bool = True) -> Operands[Array]:
    """`offers_take` says whether the function has the argument `take`."""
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

    offsets = fit("offsets", _as_signed(request.offsets), request.num_segments + 1)
    if (lengths := fit("lengths", _as_signed(request.lengths), request.num_segments)) is not None:
        offsets = _offsets_of_lengths(lengths, axis)
    return aligned(
        Operands(
            axis=axis,
            num_segments=request.num_segments,
            clip_ids=request.clip_ids,
            data=data,
            ids=fit("segment_ids", _as_signed(request.ids)),
            offsets=offsets,
            take=fit("take", _as_signed(take)),
            mask=fit("where", request.where),
            weights=fit("weights", weights),
            per_segment=fit("queries", queries, request.num_segments),
        )
    )


def _as_factor(x: Array, dtype: DType) -> Array:
    # `membership.weighted` says why XLA must not see that a factor was bools.
    converted: Array = (
        lax.optimization_barrier(x.astype(dtype)) if x.dtype == np.bool_ else x.astype(dtype)
    )
    return converted


def with_fill(operands: Operands[Array], fill: Array | None) -> Operands[Array]:
    if fill is None:
        return operands
    fill = lax.broadcast_to_rank(fill.astype(operands.data.dtype), operands.data.ndim)
    return aligned(replace(operands, fill=fill))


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


def _offsets_of_lengths(lengths: Array, axis: int) -> Array:
    """The running sums of the lengths, starting with 0.

    No length exceeds 2**31 - 1, so an unsigned sum must pass that limit before it can wrap around.
    That offset is clamped to the limit, and the later ones count as no lower than it.
    """
    lengths = layout.with_spec(lengths, splice(layout.spec_of(jax.typeof(lengths)), axis, None))
    widths = [(int(d == axis), 0) for d in range(lengths.ndim)]
    steps = jnp.pad(jnp.clip(lengths, 0, MAX_INT32).astype(np.uint32), widths)
    return jnp.minimum(lax.cumsum(steps, axis), MAX_INT32).astype(np.int32)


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
