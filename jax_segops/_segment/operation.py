"""What a segment reduction takes and gives. Every layer below the public one speaks in these."""

from typing import Generic, NamedTuple, TypeVar

from jax import Array
from jax.core import ShapedArray

from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import DType, Shape, broadcast_along

_T = TypeVar("_T", Array, ShapedArray, covariant=True)


class Reduction(NamedTuple):
    axis: int
    num_segments: int
    smallest: bool
    skip_nan: bool
    clip_ids: bool
    with_values: bool
    index_dtype: DType
    implementation: Implementation


class Operands(NamedTuple, Generic[_T]):
    """Arrays of one rank, which broadcast along all axes but the reduced one."""

    data: _T
    ids: _T
    mask: _T | None = None
    # An empty segment's value, in the dtype of `data`. It has one entry along the reduced axis.
    fill: _T | None = None

    def rows(self, op: Reduction) -> int:
        """The length of the reduced axis, which is also an empty segment's index."""
        return self.data.shape[op.axis]

    def shape(self, op: Reduction) -> Shape:
        return broadcast_along(op.axis, self.rows(op), self)

    def result_shape(self, op: Reduction) -> Shape:
        return broadcast_along(op.axis, op.num_segments, self)


class Winners(NamedTuple, Generic[_T]):
    indices: _T
    values: _T | None


class Route(NamedTuple, Generic[_T]):
    """For derivatives: `x` moves between the rows and the segments that they won."""

    x: _T
    indices: _T
    ids: _T


class Moved(NamedTuple, Generic[_T]):
    x: _T
