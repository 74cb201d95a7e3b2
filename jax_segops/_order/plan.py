"""What top-k and rank ask for, and how they run. Their order is that of a reduction."""

import dataclasses
import math
from typing import Any, Literal

from jax import Array

from jax_segops._core import ordering
from jax_segops._core.primitive import LoweringContext
from jax_segops._core.shapes import MAX_INT32
from jax_segops._dispatch import IS_SMALL
from jax_segops._extremum.plan import Reduction
from jax_segops._grouping import planning
from jax_segops._grouping.operands import Operands

NO_RANK = MAX_INT32
Method = Literal["ranks", "select", "select floats", "rounds", "sort"]

# A place is one of the `num_segments * k` entries of the result. With more places per row than
# this, nearly all of them stay empty. Visiting every place then takes longer than ranking the rows
# and writing each row to its place.
_MAX_PLACES_PER_ROW = 8
# Up to this size, a dense top-k gains less from the kernel than calling it costs.
_SMALL_DENSE_ELEMENTS = 1024
# Up to this `k`, running one reduction for each of the `k` winners is faster than sorting.
_MAX_ROUNDS = 32
# On a GPU, XLA selects by bits for these `k` in rows this long. For a smaller `k` it runs a kernel
# that makes no promise about NaNs. Otherwise it sorts, which costs less for integers.
_KS_SELECTED_ON_A_GPU, _MIN_ROWS_SELECTED_ON_A_GPU = range(17, 129), 1024


@dataclasses.dataclass(frozen=True, kw_only=True)
class Order(Reduction):
    # Whether to order by position alone. If so, the data is used only for its shape.
    by_position: bool = False

    name = "rank"


@dataclasses.dataclass(frozen=True, kw_only=True)
class TopK(Order):
    """Gives `Winners` with `k` consecutive entries per segment along the axis."""

    k: int = 1

    name = "top-k"

    def places(self, operands: Operands[Any]) -> int:
        return operands.num_segments * self.k


@dataclasses.dataclass(frozen=True, kw_only=True)
class OrderPlan(planning.RowPlan):
    # With "ranks", the rows are ranked and then written to their places. The others are ways of
    # plain JAX: `lax.top_k` of scores or of floats in their order, a reduction for each place, a
    # sort.
    method: Method
    # Whether plain JAX packs its keys into 64-bit integers. A TPU has no native ones, and with a
    # symbolic size the number of bits that a position needs is unknown.
    packs_keys: bool


def plan(context: LoweringContext, op: Order, operands: Operands[Array]) -> OrderPlan:
    """The rows must have been built."""
    method = _method(context, op, operands) if isinstance(op, TopK) else "ranks"
    is_maximum = isinstance(op, TopK) and op.k == 1 and method != "ranks"
    # The kernels order each column on its own, so feature axes join the batch.
    last = len(operands.shape) - 1
    found = OrderPlan(
        method=method,
        packs_keys=context.platform is not None and not context.is_symbolic,
        builds_rows=True,
        rows_axis=None if is_maximum or operands.axis == last else last,
    )

    def why_slower() -> str:
        is_small = not operands.has_segments and math.prod(operands.shape) <= _SMALL_DENSE_ELEMENTS
        return IS_SMALL if is_small else ""

    lacking = "ranks on a GPU" if method == "ranks" and context.platform == "cuda" else ""
    found = planning.choose(
        found, context, op.implementation, operands, why_slower, lacking=lacking
    )
    places = op.places(operands) if isinstance(op, TopK) else 0
    return planning.with_tiny_entries_joined(found, context, operands, places)


def _method(context: LoweringContext, op: TopK, operands: Operands[Array]) -> Method:
    rows, on_gpu = operands.rows, context.platform == "cuda"
    if not context.is_symbolic and 0 not in operands.shape:
        # Ranking is no shortcut on a GPU, which has a kernel for top-k but none for ranks. With
        # offsets, finding each row's segment would visit all segments anyway.
        is_sparse = op.places(operands) > _MAX_PLACES_PER_ROW * rows
        if is_sparse and operands.ids is not None and not on_gpu:
            return "ranks"
        # An element that takes no part gets a score of 0, which an integer may have too.
        can_select = operands.mask is None or ordering.is_float(operands.data.dtype)
        if can_select and not operands.has_segments:
            # XLA orders float32s by their bits here, NaNs too. It would sort any other type whole.
            by_bits = context.platform == "cpu"
            if on_gpu and rows >= _MIN_ROWS_SELECTED_ON_A_GPU:
                by_bits = min(op.k, rows) in _KS_SELECTED_ON_A_GPU
            return "select floats" if by_bits and operands.data.dtype.itemsize <= 4 else "select"
    return "rounds" if isinstance(op.k, int) and op.k <= _MAX_ROUNDS else "sort"
