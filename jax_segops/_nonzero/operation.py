"""The arguments and results of a search, as all code below the public functions sees them."""

from typing import Generic, NamedTuple, TypeVar

from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import Shape, Shaped

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)


class Search(NamedTuple):
    """Searches the last `num_axes` axes of an array. Those before them are a batch."""

    num_axes: int
    size: int
    # Whether to count all nonzeros. If false, the count is capped at `size`.
    count_all: bool
    implementation: Implementation

    def batch_shape(self, array: Shaped) -> Shape:
        return array.shape[: -self.num_axes]

    def dims(self, array: Shaped) -> Shape:
        return array.shape[-self.num_axes :]


class Operands(NamedTuple, Generic[_T]):
    array: _T
    # The padding for each axis, of shape [batch..., num_axes]. The results have its dtype.
    fill: _T


class Hits(NamedTuple, Generic[_T]):
    # [batch...]
    count: _T  # type: ignore[assignment]
    # [batch..., size] for each axis.
    coordinates: tuple[_T, ...]
