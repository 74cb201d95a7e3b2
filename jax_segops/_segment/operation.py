"""What a segment reduction takes and gives. Every layer below the public one speaks in these."""

import math
from typing import Generic, NamedTuple, TypeVar

from jax_segops._core.arguments import Implementation
from jax_segops._core.layout import MeshAxes
from jax_segops._core.shapes import DType, Shape, Shaped, broadcast_along, present

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)


class Reduction(NamedTuple):
    axis: int
    num_segments: int
    smallest: bool
    skip_nan: bool
    clip_ids: bool
    with_indices: bool
    with_values: bool
    index_dtype: DType
    implementation: Implementation

    def along(self, axis: int) -> "Reduction":
        return self._replace(axis=axis)

    def keeping(self, *, indices: bool, values: bool) -> "Reduction":
        return self._replace(with_indices=indices, with_values=values)


class Operands(NamedTuple, Generic[_T]):
    """Arrays of one rank, which broadcast along all axes but the reduced one.

    There are either `ids` or `offsets`. With `take`, the rows are those that it names, and ids,
    offsets, mask and indices all count its positions.
    """

    data: _T
    ids: _T | None = None
    offsets: _T | None = None
    take: _T | None = None
    mask: _T | None = None
    # An empty segment's value, in the dtype of `data`. It has one entry along the reduced axis.
    fill: _T | None = None

    def row_operand(self) -> str:
        """The name of an operand that has an entry for each row."""
        return "data" if self.take is None else "take"

    def not_by_row(self) -> tuple[str, ...]:
        """The names of those whose reduced axis counts something else."""
        return ("offsets", "fill") + ("data",) * (self.take is not None)

    def would_repeat(self, op: Reduction, batch: Shape) -> bool:
        """Whether a copy for each entry of `batch` could outgrow the rows and the result."""
        shared = [self.offsets, None if self.take is None else self.data]
        return any(math.prod(x.shape[: op.axis]) != math.prod(batch) for x in present(shared))

    def rows(self, op: Reduction) -> int:
        """The number of rows, which is also an empty segment's index."""
        return (self.data if self.take is None else self.take).shape[op.axis]

    def shape(self, op: Reduction) -> Shape:
        return broadcast_along(op.axis, self.rows(op), self)

    def result_shape(self, op: Reduction) -> Shape:
        return broadcast_along(op.axis, op.num_segments, self)


class Winners(NamedTuple, Generic[_T]):
    indices: _T | None
    values: _T | None


class Routing(NamedTuple):
    """For derivatives: moves an array between a reduction's data and its segments."""

    axis: int
    clip_ids: bool
    # The length of the data along `axis`, and its sharding there.
    data_rows: int
    data_shards: MeshAxes
    implementation: Implementation

    def along(self, axis: int) -> "Routing":
        return self._replace(axis=axis)


class Route(NamedTuple, Generic[_T]):
    """`x` is what moves. The others are the reduction's.

    Without ids or offsets, any segment may name any row, and several the same one.
    """

    x: _T
    indices: _T
    ids: _T | None
    offsets: _T | None
    take: _T | None


class Moved(NamedTuple, Generic[_T]):
    x: _T
