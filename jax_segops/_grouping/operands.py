"""The aligned arrays of a call that takes segments. Every such primitive has these operands."""

import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import layout
from jax_segops._core.primitive import NamedPrimitive, Op, Results
from jax_segops._core.shapes import Shape, Shaped, ShapedArray, broadcast_along, present, splice

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Operands(Generic[_T]):
    """Arrays that have the same rank, and broadcast along all axes but `axis`.

    `ids`, `offsets` or `lengths` says which rows lie in which segment. Without any, all lie in one.
    With `take`, the rows are those of `data` that `take` lists. The ids, offsets, mask, weights and
    all indices then refer to positions in `take`, not to rows of `data`.
    """

    axis: int = jax.tree.static()
    num_segments: int = jax.tree.static()
    clip_ids: bool = jax.tree.static(default=False)
    # For a CPU kernel, the offsets or lengths may be the lists of this many entries, end to end.
    joined_entries: int = jax.tree.static(default=1)

    # The few calls that read no data say so, and have another array that is laid out like it.
    data: _T = cast(Any, None)  # noqa: RUF009
    # A result that is shaped as the data needs its length and sharding. Nothing else of this is
    # read.
    like_data: _T | None = None
    ids: _T | None = None
    offsets: _T | None = None
    lengths: _T | None = None
    take: _T | None = None
    mask: _T | None = None
    # They multiply the rows.
    weights: _T | None = None
    # An empty segment's value, in the dtype of `data`. It has one entry along the axis.
    fill: _T | None = None
    # A factor of a product that has a row for each segment, by which it multiplies that one's rows.
    per_segment: _T | None = None

    # An operation that needs more arrays adds them in a subclass, and lists them here. These say
    # which have a row for each row of the data, and which have one for each segment.
    LIKE_DATA: ClassVar[tuple[str, ...]] = ("data", "like_data")
    BY_SEGMENT: ClassVar[tuple[str, ...]] = ("per_segment",)
    # These hold the numbers of rows, as offsets do.
    ROW_NUMBERS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, other: "Operands[Any]", **changes: Any) -> Self:
        """Converts between this class and its subclasses."""
        common = {field.name: getattr(other, field.name) for field in dataclasses.fields(Operands)}
        return cls(**common | changes)

    def arrays(self) -> dict[str, _T]:
        return {field.name: x for (field,), x in jax.tree.leaves_with_path(self)}

    def map(self, change: Callable[[str, _T], Any], **static: Any) -> Self:
        """Replaces each array by `change(its name, it)`, and sets the `static` fields."""
        arrays = {name: change(name, x) for name, x in self.arrays().items()}
        return dataclasses.replace(self, **arrays, **static)

    @property
    def data_name(self) -> str:
        """The name of the data, or of the array that is laid out like it."""
        return next(name for name in self.LIKE_DATA if getattr(self, name) is not None)

    @property
    def row_operand(self) -> str:
        """The name of an operand that has an entry for each row."""
        return self.data_name if self.take is None else "take"

    @property
    def without_rows(self) -> tuple[str, ...]:
        """The operands that have no entry for each row, and so are never split by rows."""
        taken = () if self.take is None else self.LIKE_DATA
        return ("fill", "offsets", "lengths", *self.BY_SEGMENT, *taken)

    @property
    def borders(self) -> _T | None:
        """The offsets or the lengths."""
        return self.lengths if self.offsets is None else self.offsets

    @property
    def has_segments(self) -> bool:
        return self.ids is not None or self.borders is not None

    @property
    def data_rows(self) -> int:
        rows: int = getattr(self, self.data_name).shape[self.axis]
        return rows

    @property
    def rows(self) -> int:
        """The number of rows, which is also an empty segment's index."""
        return self.data_rows if self.take is None else self.take.shape[self.axis]

    @property
    def shape(self) -> Shape:
        return self.shape_with(self.rows)

    def shape_with(self, length: int) -> Shape:
        """The shape to which the operands broadcast, with `length` along the axis."""
        return broadcast_along(self.axis, length, jax.tree.leaves(self))

    @property
    def width(self) -> int:
        return math.prod(self.shape[self.axis + 1 :])

    @property
    def grouping(self) -> list[_T]:
        """The arrays that say which elements lie in which segment."""
        return present([self.ids, self.borders, self.take, self.mask])

    def varies_in_row(self, *arrays: Shaped | None) -> bool:
        """Whether any of these has an entry per element, and not one for the whole row."""
        return any(math.prod(x.shape[self.axis + 1 :]) != 1 for x in present(arrays))


AnyOperands = TypeVar("AnyOperands", bound=Operands[Array])


def aligned(operands: AnyOperands, whole: Collection[str] = ()) -> AnyOperands:
    """Shards the operands alike. Those named in `whole` end up unsharded along the axis."""
    arrays = layout.align(operands.arrays(), operands.axis, (*operands.without_rows, *whole))
    return operands.map(lambda name, _: arrays[name])


def with_axis_at(axis: int, operands: AnyOperands) -> AnyOperands:
    """Moves the axis of the rows. The axes before it are a batch, and those after it features."""
    return operands.map(lambda _, x: jnp.moveaxis(x, operands.axis, axis), axis=axis)


def result_type(
    operands: Operands[ShapedArray], length: int, like: str | None = None
) -> ShapedArray:
    """The type of an array with `length` along the axis, and the dtype of the data.

    That axis is sharded as in the operand named `like`, or not at all.
    """
    types, axis = operands.arrays(), operands.axis
    spec = layout.common_spec(map(layout.spec_of, types.values()))
    spec = splice(spec, axis, None if like is None else layout.spec_of(types[like])[axis])
    dtype = types[operands.data_name].dtype
    return layout.result_type(types.values(), operands.shape_with(length), dtype, spec)


def batch(
    primitive: NamedPrimitive[Op, AnyOperands, Results],
    op: Op,
    operands: AnyOperands,
    axes: Operands[Any],
    *,
    to_front: bool = False,
) -> tuple[Results, Results]:
    """The `vmap` rule of every primitive that has these operands."""
    # If one array of values is all that is batched, and the other operands have one entry per row,
    # the batch axis can stay where it is, which saves a transpose. Otherwise it moves to the front.
    batched: dict[str, int] = axes.arrays()
    others = [x for name, x in operands.arrays().items() if name not in batched]
    can_stay = list(batched) in (["data"], ["per_segment"]) and not operands.varies_in_row(*others)
    target = next(iter(batched.values())) if can_stay and not to_front else 0

    def move(name: str, x: Array) -> Array:
        if name in batched:
            return jnp.moveaxis(x, batched[name], target)
        return lax.expand_dims(x, [target])

    results = primitive.bind(op, operands.map(move, axis=operands.axis + (target <= operands.axis)))
    return results, jax.tree.map(lambda _: target, results)
