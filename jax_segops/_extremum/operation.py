"""What a segment reduction takes and gives. All code below the public functions uses these."""

from typing import Generic, NamedTuple, TypeVar

from jax_segops._core.arguments import Implementation
from jax_segops._core.layout import MeshAxes
from jax_segops._core.shapes import DType, Shaped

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


class Winners(NamedTuple, Generic[_T]):
    indices: _T | None
    values: _T | None


class DerivativeOp(NamedTuple):
    """The static arguments for moving derivatives between the winning rows and their segments."""

    axis: int
    clip_ids: bool
    # The length of the data along `axis`, and its sharding there.
    data_rows: int
    data_shards: MeshAxes
    implementation: Implementation

    def along(self, axis: int) -> "DerivativeOp":
        return self._replace(axis=axis)


class DerivativeOperands(NamedTuple, Generic[_T]):
    """`x` holds the tangents or cotangents to move. The other arrays come from the reduction.

    If ids or offsets are given, a row can be the winner only of its own segment. Without them, any
    row can be the winner of any segment, and of several segments at once.
    """

    x: _T
    indices: _T
    ids: _T | None
    offsets: _T | None
    take: _T | None


class Derivative(NamedTuple, Generic[_T]):
    x: _T
