"""The arrays of a call that takes segments, and the checks of their shapes."""

import math
from typing import Generic, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout
from jax_segops._core.shapes import (
    MAX_INT32,
    DType,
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
    # They multiply the rows, after `take`, and have the dtype of `data`.
    weights: _T | None = None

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
    lengths: Array | None
    take: Array | None
    where: Array | None
    weights: Array | None
    fill: Array | None

    def with_fill(self, fill: ArrayLike) -> "Arrays":
        return Arrays._make((*self[:-1], fill))


def product_dtype(data: ArrayLike, weights: ArrayLike) -> DType:
    try:
        with jax.numpy_dtype_promotion("standard"):
            return np.dtype(jnp.result_type(data, weights))
    except ValueError:
        raise TypeError(
            f"weights must have a dtype that promotes with the {jnp.result_type(data)} of data, "
            f"got {jnp.result_type(weights)}. Convert one of them with astype."
        ) from None


def as_operands(
    op: Grouping, arrays: Arrays, data_name: str = "data", *, offers_take: bool = True
) -> Operands[Array]:
    """Checks the shapes of `arrays`, and gives them one rank and one sharding.

    `offers_take` says whether an error may advise the argument `take`.
    """
    if arrays.take is not None and arrays.take.ndim != 1:
        raise ValueError(
            f"take must be 1-D, got shape {arrays.take.shape}. For a batch of graphs, use "
            "jax.vmap. For an [N, k] table of neighbours, pass take=table.ravel() and "
            "lengths=jnp.full(N, k)."
        )
    data, ids, offsets, lengths, take, where, weights, fill = _broadcast_over_ids(arrays, op.axis)
    if weights is not None:
        dtype = product_dtype(data, weights)
        data, weights = data.astype(dtype), weights.astype(dtype)
    shape = data.shape if take is None else replace(data.shape, op.axis, *take.shape)
    for name, rows in {data_name: data.shape[op.axis], "take": shape[op.axis]}.items():
        if exceeds_int32(rows):
            raise ValueError(
                f"{name} must have at most 2**31 - 1 entries along axis, got {rows}. "
                "Split the call."
            )
    of = data_name if take is None else "the rows taken"

    def advice(name: str, x: Array) -> str:
        if name in ("offsets", "lengths"):
            return f" For a batch of {name}, that is usually {name}.ndim - 1."
        sets_rows = name == "segment_ids" or ids is None
        if offers_take and take is None and data_name == "data" and sets_rows and x.ndim == 1:
            return " If it has an entry per edge, and data one per node, pass the senders as take=."
        return ""

    def fit(name: str, x: Array | None, length: int) -> Array | None:
        return (
            x if x is None else _fit_to_data(name, x, length, of, shape, op.axis, advice(name, x))
        )

    rows = shape[op.axis]
    operands = Operands(
        data=data,
        ids=fit("segment_ids", _as_signed(ids), rows),
        offsets=fit("offsets", _as_signed(offsets), op.num_segments + 1),
        take=fit("take", _as_signed(take), rows),
        mask=fit("where", where, rows),
        weights=fit("weights", weights, rows),
    )
    if (lengths := fit("lengths", _as_signed(lengths), op.num_segments)) is not None:
        operands = operands._replace(offsets=_offsets_of_lengths(lengths, op.axis))
    if fill is not None:
        operands = operands._replace(fill=lax.broadcast_to_rank(fill.astype(data.dtype), data.ndim))
    return layout.align(operands, op.axis, whole=operands.without_row_axis())


def _broadcast_over_ids(arrays: Arrays, axis: int) -> Arrays:
    """Repeats a scalar or a single row once for each id, as `jax.ops` does."""
    if arrays.data.ndim == 0:
        if arrays.ids is None or arrays.take is not None:
            raise ValueError("data must have an axis for offsets, lengths or take, got a scalar.")
        if arrays.weights is not None:
            arguments.check_broadcast("weights", arrays.weights, "segment_ids", arrays.ids.shape)
            arrays = arrays._replace(weights=jnp.broadcast_to(arrays.weights, arrays.ids.shape))
        arrays = jax.tree.map(jnp.ravel, arrays)
    data, ids, take = arrays.data, arrays.ids, arrays.take
    if ids is not None and (ids.ndim == 1 or ids.ndim > axis):
        rows = ids.shape[min(axis, ids.ndim - 1)]
        if take is None and data.shape[axis] == 1:
            data = jnp.broadcast_to(data, replace(data.shape, axis, rows))
        elif take is not None and take.shape == (1,):
            take = jnp.broadcast_to(take, rows)
    return arrays._replace(data=data, take=take)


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
    lengths = layout.with_spec(lengths, replace(layout.spec_of(jax.typeof(lengths)), axis, None))
    widths = [(int(d == axis), 0) for d in range(lengths.ndim)]
    steps = jnp.pad(jnp.clip(lengths, 0, MAX_INT32).astype(np.uint32), widths)
    return jnp.minimum(lax.cumsum(steps, axis), MAX_INT32).astype(np.int32)


def _fit_to_data(
    name: str, x: Array, length: int, of: str, shape: Shape, axis: int, advice: str
) -> Array:
    """Gives `x` the rank of `shape`, and `length` along `axis`."""
    if x.shape == (length,):
        return lax.expand_dims(x, replace(range(len(shape)), axis))
    sizes = zip(x.shape, replace(shape, axis, length), strict=False)
    if axis < x.ndim <= len(shape) and all(n in (1, full) for n, full in sizes):
        x = lax.expand_dims(x, range(x.ndim, len(shape)))
        return jnp.broadcast_to(x, replace(x.shape, axis, length))
    raise ValueError(
        f"{name} must have shape {(length,)}, or broadcast to the leading axes, up to axis at "
        f"least, of the shape {shape} of {of}; got shape {x.shape}. Check that axis={axis} is the "
        f"axis to reduce.{advice}"
    )
