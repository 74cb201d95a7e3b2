"""What the primitive behind all sums takes and gives.

Row `r` links a row of the data with a row of the sums, through its weights. Given two of these
three factors, the primitive computes an array that is shaped as the third:

    sums[ids[r]]  += weights[r] * data[take[r]]
    data[take[r]] += weights[r] * sums[ids[r]]
    weights[r]     = data[take[r]] * sums[ids[r]]

The first is the weighted sum. The others are its transposes, and their transposes are again among
the three. So this one primitive gives derivatives of every order.
"""

from typing import Generic, Literal, NamedTuple, TypeVar

from jax_segops._core.arguments import Implementation
from jax_segops._core.layout import MeshAxes
from jax_segops._core.shapes import DType, Shape, Shaped, broadcast_along

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)

Factor = Literal["data", "weights", "sums"]


class Summation(NamedTuple):
    """The static arguments of a public function."""

    axis: int
    num_segments: int
    clip_ids: bool
    bucket_size: int | None
    implementation: Implementation


class Product(NamedTuple):
    summation: Summation
    result: Factor
    # The type of the weights, of the sums and of the result. The data may be narrower.
    dtype: DType
    # The length of the data along the axis.
    data_rows: int
    # The Explicit mesh axes over which the rows are sharded.
    row_shards: MeshAxes
    # A result that is shaped as the weights is summed over this many trailing axes.
    summed_axes: int = 0

    @property
    def axis(self) -> int:
        return self.summation.axis

    def along(self, axis: int) -> "Product":
        return self._replace(summation=self.summation._replace(axis=axis))


class Factors(NamedTuple, Generic[_T]):
    """The factor that is the result is None. So are the weights, if they are all 1.

    The arrays have the same rank, and broadcast along all but the row axis, as `Operands` do.
    """

    data: _T | None = None
    weights: _T | None = None
    sums: _T | None = None
    ids: _T | None = None
    offsets: _T | None = None
    take: _T | None = None
    mask: _T | None = None

    def without_row_axis(self) -> tuple[str, ...]:
        """The operands that have no entry for each row, and so are never split by rows."""
        return ("sums", "offsets") + ("data",) * (self.take is not None)

    def result_has_rows(self, op: Product) -> bool:
        return op.result not in self.without_row_axis()

    def rows(self, op: Product) -> int:
        return op.data_rows if self.take is None else self.take.shape[op.axis]

    def shape(self, op: Product) -> Shape:
        return broadcast_along(op.axis, self.rows(op), self)

    def result_shape(self, op: Product) -> Shape:
        lengths = {
            "data": op.data_rows,
            "weights": self.rows(op),
            "sums": op.summation.num_segments,
        }
        shape = broadcast_along(op.axis, lengths[op.result], self)
        return shape[: len(shape) - op.summed_axes] + (1,) * op.summed_axes


class Result(NamedTuple, Generic[_T]):
    x: _T
