"""The rules that the plans of all operations on rows share, and the order in which they are asked.

The numbers here and in the operations' plans come from timing on a CPU.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from jax import Array

from jax_segops._core.arguments import Implementation
from jax_segops._core.primitive import LoweringContext
from jax_segops._core.shapes import Shape, exceeds_int32, present, splice
from jax_segops._dispatch import MIGHT_GATHER, Plan, why_no_kernel
from jax_segops._grouping.operands import Operands

# The smallest vector of a CPU holds this many float32 values.
MIN_VECTOR_WIDTH = 4
# An array of this many elements is no burden, whatever the size of the call.
_FEW_ELEMENTS = 2**16
# A kernel starts afresh on each entry of a batch, which takes as long as about a hundred elements
# do. So entries are joined into problems of up to this many, which still fit the L1 cache.
_JOINED_ELEMENTS = 2048
# Joining takes passes over the ids and the indices, which fewer entries than this do not repay.
_MIN_JOINED_ENTRIES = 8
# For up to this many segments, searching the offsets for each row is as fast as a running sum.
_MAX_SEARCHED_SEGMENTS = 32


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowPlan(Plan):
    """For a kernel, `restating.py` applies `builds_rows` and then these, in their order."""

    # Where the axis of the rows moves to. The axes before it are a batch, and those after features.
    rows_axis: int | None = None
    # How many entries of the batch become one problem.
    joined_entries: int = 1
    # Into how many blocks the rows are cut, so that XLA can split them over Auto axes.
    blocks: int = 1
    # Whether plain JAX turns offsets into ids by marking their borders, and not by searching.
    marks_borders: bool = False

    def steps(self) -> list[str]:
        taken = {
            "the rows change places with other axes": self.rows_axis is not None,
            f"entries are joined, {self.joined_entries} at a time": self.joined_entries > 1,
            f"the rows are cut into {self.blocks} blocks": self.blocks > 1,
        }
        return [step for step, is_taken in taken.items() if is_taken]


AnyRowPlan = TypeVar("AnyRowPlan", bound=RowPlan)


def choose(
    plan: AnyRowPlan,
    context: LoweringContext,
    how: Implementation,
    operands: Operands[Array],
    why_slower: Callable[[], str],
    *,
    lacking: str = "",
    result: Shape | None = None,
    splits: Callable[[LoweringContext, Operands[Array]], bool] | None = None,
) -> AnyRowPlan:
    """Settles whether a kernel runs: if it can, if memory needs it, and only then if it is faster.

    `why_slower` says why the kernel would lose to plain JAX, and is asked only if all sizes are
    known. Where plain JAX builds rows that the kernel does not, `result` is the shape of the call's
    result. A kernel that runs on blocks of rows has `splits`, which says whether that suits any
    Auto sharding.
    """
    if reason := why_no_kernel(context, how, lacking):
        return _in_plain_jax(plan, context, operands, reason)
    # On a GPU, XLA fuses the rows into its scatter.
    is_lean = result is None or context.platform != "cpu"
    is_lean = is_lean or rows_are_cheap(operands, result, context.auto_devices)
    # XLA can split a custom call only if every entry has its own operands. Copying a shared array
    # for each could need far more memory than the rows and the result.
    costly = set(operands.without_rows if is_lean else operands.arrays()) - {"fill"}
    axis = max(operands.axis, plan.rows_axis or 0)
    entries = {
        _entries(operands, x.shape, axis) for name, x in operands.arrays().items() if name in costly
    }
    stays_whole = context.is_partly_manual or not entries <= {
        _entries(operands, operands.shape, axis)
    }
    if how is None and is_lean:
        gathers = context.auto_devices > 1 and (
            stays_whole or (splits and not splits(context, operands))
        )
        if reason := MIGHT_GATHER if gathers else why_slower():
            return _in_plain_jax(plan, context, operands, reason)
    is_split = context.auto_devices > 1 and not stays_whole
    if splits and is_split and context.row_blocks_pay(operands.rows, operands.num_segments):
        plan = replace(plan, blocks=context.row_blocks(operands.rows))
    return replace(plan, is_split=is_split)


def _in_plain_jax(
    plan: AnyRowPlan, context: LoweringContext, operands: Operands[Array], reason: str
) -> AnyRowPlan:
    # A running sum takes many launches on a GPU, and would gather rows that Auto axes shard.
    marks = context.platform != "cuda" and context.auto_devices == 1 and not context.is_symbolic
    marks = (
        marks and operands.borders is not None and operands.num_segments > _MAX_SEARCHED_SEGMENTS
    )
    builds_rows = plan.builds_rows or bool(present([operands.take, operands.weights]))
    return replace(plan, why_plain=reason, builds_rows=builds_rows, marks_borders=marks)


def _entries(operands: Operands[Array], shape: Shape, axis: int) -> int:
    """For how many entries an array of this shape has its own values, with the rows at `axis`."""
    return math.prod(splice(shape, operands.axis)[:axis])


def rows_are_cheap(operands: Operands[Array], result: Shape | None, devices: int = 1) -> bool:
    """Whether an array of all entries' rows is small, or not much larger than input and output."""
    given = sum(x.size for x in operands.arrays().values()) + math.prod(result or ())
    return math.prod(operands.shape) <= devices * max(2 * given, _FEW_ELEMENTS)


def splits_in_blocks(context: LoweringContext, operands: Operands[Array]) -> bool:
    """Whether XLA can split a kernel that reduces each block of rows to a row per segment."""
    # XLA would gather sharded features for a kernel. With `take` that is still cheaper than plain
    # JAX, which builds all the rows taken.
    pays = context.row_blocks_pay(operands.rows, operands.num_segments)
    return pays and (operands.take is not None or operands.width == 1)


def whole_rows_axis(operands: Operands[Array]) -> int | None:
    """Where the rows must move so that each lies in one segment, if columns are grouped apart."""
    last = max((d for x in operands.grouping for d, n in enumerate(x.shape) if n != 1), default=0)
    return last if last > operands.axis else None


def is_faster_as_columns(plan: Plan, operands: Operands[Array], *values: Array) -> bool:
    """Whether a batch of single values shares its grouping, and none of the `values`.

    As the columns of one wide row, its entries then fill a vector, and each id is read only once.
    """
    axis, batch = operands.axis, operands.shape[: operands.axis]
    return (
        operands.width == 1
        and math.prod(batch) >= MIN_VECTOR_WIDTH
        and not plan.is_split
        and all(math.prod(x.shape[:axis]) == 1 for x in operands.grouping)
        and all(x.shape[:axis] == batch for x in values)
    )


def with_tiny_entries_joined(
    plan: AnyRowPlan, context: LoweringContext, operands: Operands[Array], places: int = 0
) -> AnyRowPlan:
    """`places` is the length of an entry's result, if that exceeds its rows and its segments."""
    axis = operands.axis if plan.rows_axis is None else plan.rows_axis
    shape, arrays, segments = operands.shape, operands.arrays(), operands.num_segments
    has_one_fill = operands.fill is None or operands.fill.size == 1
    is_empty = 0 in (*shape, segments, operands.data_rows)
    if context.platform != "cpu" or plan.why_plain or plan.is_split or is_empty or not has_one_fill:
        return plan
    # What all entries share is repeated for one problem, but what only some share for every one.
    sharers = {name: _entries(operands, x.shape, axis) for name, x in arrays.items()}
    is_cheap = rows_are_cheap(operands, operands.shape_with(max(places, segments)))
    if not is_cheap and not set(sharers.values()) <= {1, _entries(operands, shape, axis)}:
        return plan
    # With `take`, data that all entries share stays as it is, however long.
    is_kept = operands.like_data is None and all(sharers.get(n, 1) == 1 for n in operands.LIKE_DATA)
    length = max(operands.rows, segments, places, 0 if is_kept else operands.data_rows)
    others = splice(shape, operands.axis)
    wanted, count = _JOINED_ELEMENTS // (length * math.prod(others[axis:])), 1
    for size in reversed(others[:axis] if wanted >= _MIN_JOINED_ENTRIES else ()):
        part = next(n for n in range(min(size, wanted // count), 0, -1) if size % n == 0)
        if count * part < _MIN_JOINED_ENTRIES and is_cheap:  # It has no suitable divisor.
            part = size
        count *= part
        if part < size or count >= wanted:
            break
    pays = count >= _MIN_JOINED_ENTRIES and not exceeds_int32(count * (length + 1))
    return replace(plan, joined_entries=count) if pays else plan
