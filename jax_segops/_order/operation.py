"""What top-k and rank ask for. The rules of their order are those of a reduction."""

import dataclasses
from typing import Any

from jax_segops._core.shapes import MAX_INT32
from jax_segops._extremum import Reduction
from jax_segops._grouping.operands import Operands

NO_RANK = MAX_INT32


@dataclasses.dataclass(frozen=True, kw_only=True)
class Order(Reduction):
    # Whether to order by position alone. If so, the data is used only for its shape.
    by_position: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopK(Order):
    """Gives `Winners` with `k` consecutive entries per segment along the axis."""

    k: int = 1
    # Whether all rows form one segment, whatever ids or offsets come with them.
    is_dense: bool = False

    def places(self, operands: Operands[Any]) -> int:
        return operands.num_segments * self.k
