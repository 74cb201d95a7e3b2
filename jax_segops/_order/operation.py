"""The static arguments of top-k and rank. Operands and ordering rules are a reduction's."""

from typing import Generic, NamedTuple, TypeVar

from jax_segops._core.shapes import MAX_INT32, Shaped
from jax_segops._extremum import Reduction

# An array, or its type.
_T = TypeVar("_T", bound=Shaped, covariant=True)

NO_RANK = MAX_INT32


class TopK(NamedTuple):
    """Gives `Winners` with `k` consecutive entries per segment along the reduced axis."""

    reduction: Reduction
    k: int
    # Whether all rows form one segment, whatever ids or offsets come with them.
    is_dense: bool = False

    @property
    def axis(self) -> int:
        return self.reduction.axis

    @property
    def places(self) -> int:
        return self.reduction.num_segments * self.k

    def along(self, axis: int) -> "TopK":
        return self._replace(reduction=self.reduction.along(axis))

    def keeping(self, *, indices: bool, values: bool) -> "TopK":
        return self._replace(reduction=self.reduction.keeping(indices=indices, values=values))


class Ranking(NamedTuple):
    reduction: Reduction
    # Whether to rank by position alone. If so, the data is used only for its shape.
    by_position: bool

    @property
    def axis(self) -> int:
        return self.reduction.axis

    def along(self, axis: int) -> "Ranking":
        return self._replace(reduction=self.reduction.along(axis))


class Ranks(NamedTuple, Generic[_T]):
    ranks: _T
