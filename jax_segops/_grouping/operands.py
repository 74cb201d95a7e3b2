"""The aligned arrays of a call that takes segments. Every such primitive has these operands."""

import dataclasses
import math
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jax_segops._core import layout
from jax_segops._core.shapes import Shape, Shaped, broadcast_along, present, splice
from jax_segops._core.unstable import ShapedArray

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Operands(Generic[_T]):
    """Arrays that have the same rank, and broadcast along all axes but `axis`.

    Either `ids` or `offsets` says which rows lie in which segment. With `take`, the rows are those
    of `data` that `take` lists. The ids, offsets, mask, weights and all indices then refer to
    positions in `take`, not to rows of `data`.
    """

    axis: int = jax.tree.static()
    num_segments: int = jax.tree.static()
    clip_ids: bool = jax.tree.static(default=False)

    data: _T
    ids: _T | None = None
    offsets: _T | None = None
    take: _T | None = None
    mask: _T | None = None
    # They multiply the rows.
    weights: _T | None = None
    # An empty segment's value, in the dtype of `data`. It has one entry along the axis.
    fill: _T | None = None
    # Values with a row for each segment, such as the cotangent of a sum.
    per_segment: _T | None = None

    # An operation that needs more arrays adds them in a subclass, and lists them here. These say
    # which have an entry for each row of the data, which have one for each segment, and which
    # hold numbers of rows.
    LIKE_DATA: ClassVar[tuple[str, ...]] = ("data",)
    BY_SEGMENT: ClassVar[tuple[str, ...]] = ("offsets", "per_segment")
    ROW_NUMBERS: ClassVar[tuple[str, ...]] = ("offsets",)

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
    def row_operand(self) -> str:
        """The name of an operand that has an entry for each row."""
        return "data" if self.take is None else "take"

    @property
    def without_rows(self) -> tuple[str, ...]:
        """The operands that have no entry for each row, and so are never split by rows."""
        return ("fill", *self.BY_SEGMENT, *(() if self.take is None else self.LIKE_DATA))

    @property
    def data_rows(self) -> int:
        return self.data.shape[self.axis]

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
    def shares_grouping(self) -> bool:
        """Whether all entries of the batch have the same rows in the same segments."""
        grouping = present([self.ids, self.offsets, self.take, self.mask])
        return all(math.prod(x.shape[: self.axis]) == 1 for x in grouping)

    def rows_are_cheap_to_build(self, result: Shape) -> bool:
        """Whether an array of all entries' rows is small, or not much larger than input and output.

        Plain JAX builds such an array, even if the entries share their data or take rows from it.
        """
        given = sum(math.prod(x.shape) for x in jax.tree.leaves(self)) + math.prod(result)
        return math.prod(self.shape) <= max(2 * given, 2**16)

    def varies_in_row(self, *arrays: Shaped | None) -> bool:
        """Whether any of these has an entry per element, and not one for the whole row."""
        return any(math.prod(x.shape[self.axis + 1 :]) != 1 for x in present(arrays))

    def is_costly_to_broadcast(self, batch: Shape) -> bool:
        """Whether the entries of `batch` share an array whose size does not follow the rows.

        Copying that for each entry could need far more memory than the rows and the result.
        """
        return any(
            math.prod(x.shape[: self.axis]) != math.prod(batch)
            for name, x in self.arrays().items()
            if name in self.without_rows and name != "fill"
        )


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
    return layout.result_type(
        types.values(), operands.shape_with(length), operands.data.dtype, spec
    )
