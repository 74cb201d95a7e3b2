"""What a reduction to each segment's best element asks for, and how it runs."""

import dataclasses
import math
from dataclasses import replace
from typing import Literal, Self, TypeVar

import numpy as np
from jax import Array

from jax_segops._core import arguments, ordering
from jax_segops._core.arguments import Implementation
from jax_segops._core.primitive import LoweringContext
from jax_segops._core.shapes import DType, present
from jax_segops._dispatch import IS_SMALL
from jax_segops._grouping import planning
from jax_segops._grouping.operands import Operands

_T = TypeVar("_T")
# It holds "indices", "values" or both, as the reduction asks.
Winners = dict[str, Array]


# A kernel call takes about a microsecond, and XLA cannot fuse it with the steps around it, so its
# operands and results pass through memory. Up to these sizes, that outweighs what it saves.
_SMALL_SINGLE_VALUES, _SMALL_ROWS_OF_VALUES, _SMALL_RESULT = 8192, 1024, 256 * 1024
# For float values without indices the kernels are faster, and plain JAX is slower, since it must
# look up each result's exact bits. So the kernels take over sooner.
_SMALL_FLOATS = 2048
# XLA scatters rows of integers up to this size as fast as one thread of the kernel does, and the
# kernel gives this many rows no second thread. With few slots, it skips most single values.
_MAX_SCATTERED_ROW_BYTES, _MAX_SCATTERED_ROWS, _FEW_SLOTS = 64, 2**16, 128
# The kernel that applies weights takes long to start on each segment, and has faster strategies for
# narrow rows without them. So rows of up to this width, and segments this short, are built.
_MAX_BUILT_WIDTH, _FEW_WEIGHTED_ROWS = 16, 2
# In longer entries the kernel filters single values, which is as fast as making columns of them.
_MAX_ROWS_AS_COLUMNS = 4096


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reduction:
    smallest: bool = False
    skip_nan: bool = False
    with_indices: bool = True
    with_values: bool = True
    index_dtype: DType = dataclasses.field(default_factory=arguments.index_dtype)
    implementation: Implementation

    @classmethod
    def checked(cls, skip_nan: object, implementation: object, *, smallest: bool) -> Self:
        return cls(
            smallest=smallest,
            skip_nan=arguments.flag("skip_nan", skip_nan),
            implementation=arguments.implementation(implementation),
        )

    @property
    def name(self) -> str:
        return ("arg" if self.with_indices else "") + ("min" if self.smallest else "max")

    def keeping(self, *, indices: bool = True, values: bool = True) -> Self:
        return dataclasses.replace(self, with_indices=indices, with_values=values)

    def wanted(self, indices: _T, values: _T) -> dict[str, _T]:
        """Leaves out what this reduction does not ask for. XLA then drops the code for it too."""
        results = {"indices": indices} if self.with_indices else {}
        return results | ({"values": values} if self.with_values else {})

    @property
    def kernel_options(self) -> dict[str, int]:
        return {"smallest": self.smallest, "skip_nan": self.skip_nan}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReductionPlan(planning.RowPlan):
    # What plain JAX scatters. Scores find the winners' indices, and so can answer any call.
    scatters: Literal["scores", "values", "float64 keys"]
    # Whether it packs a score and its row into a 64-bit key, so one scatter does the work of two.
    packs_keys: bool
    # On a GPU, csrc/cuda/extremum/reduce.cc then decides whether a kernel beats XLA's scatter.
    only_if_fewer_atomics: bool


def plan(context: LoweringContext, op: Reduction, operands: Operands[Array]) -> ReductionPlan:
    dtype, result = operands.data.dtype, operands.shape_with(operands.num_segments)
    on_cpu, is_float = context.platform == "cpu", ordering.is_float(dtype)
    is_small = not context.is_symbolic and _is_small(op, operands)

    # Scattering floats as they are takes a conditional, which a small call does not repay.
    scatters: Literal["scores", "values", "float64 keys"] = "values"
    if op.with_indices or not ordering.is_usual(dtype):
        scatters = "scores"
    elif is_small and is_float:
        scatters = "float64 keys" if dtype == np.float64 else "scores"
    # The kernel takes an id and a mask for each element, but would have them broadcast, and the
    # data too.
    is_cheap = context.is_symbolic or planning.rows_are_cheap(operands, result)
    found = ReductionPlan(
        rows_axis=None if is_cheap else planning.whole_rows_axis(operands),
        scatters=scatters,
        # A CPU scatters wide rows faster in 32 bits, and a TPU has no native 64-bit integers.
        packs_keys=context.platform == "cuda" or (on_cpu and (is_small or operands.width == 1)),
        only_if_fewer_atomics=op.implementation is None and _is_one_scatter(op, operands),
    )
    found = planning.choose(
        found,
        context,
        op.implementation,
        operands,
        lambda: IS_SMALL if on_cpu and is_small else "",
        result=result,
        splits=planning.splits_in_blocks,
    )
    if found.why_plain:
        return found

    if operands.weights is not None:
        can_weigh = is_float and dtype.itemsize > 1
        can_weigh &= not (is_cheap and operands.varies_in_row(operands.ids, operands.borders))
        is_short = on_cpu and operands.rows <= _FEW_WEIGHTED_ROWS * operands.num_segments
        is_faster = is_short or operands.width <= _MAX_BUILT_WIDTH
        found = replace(found, builds_rows=not can_weigh or (is_faster and is_cheap))
    values = present([operands.weights]) if found.builds_rows else [operands.data]
    is_taken = operands.take is not None and not found.builds_rows
    is_filtered = operands.rows > _MAX_ROWS_AS_COLUMNS and not is_taken
    if on_cpu and not is_filtered and planning.is_faster_as_columns(found, operands, *values):
        return replace(found, rows_axis=0)
    return planning.with_tiny_entries_joined(found, context, operands)


def _is_one_scatter(op: Reduction, operands: Operands[Array]) -> bool:
    """Only integers need nothing more in plain JAX. Offsets take a search, and a fill a scatter."""
    is_float = ordering.is_float(operands.data.dtype)
    return not (op.with_indices or is_float or present([operands.borders, operands.fill]))


def _is_small(op: Reduction, operands: Operands[Array]) -> bool:
    elements = math.prod(operands.shape)
    slots = math.prod(operands.shape_with(operands.num_segments))
    is_single = operands.width == 1 and operands.borders is None
    is_bare = not present([operands.take, operands.mask, operands.weights])
    if is_bare and _is_one_scatter(op, operands):
        is_narrow = operands.width * operands.data.dtype.itemsize <= _MAX_SCATTERED_ROW_BYTES
        can_skip = operands.width == 1 and slots <= _FEW_SLOTS
        if is_narrow and elements <= _MAX_SCATTERED_ROWS * operands.width and not can_skip:
            return True
    if not op.with_indices and ordering.is_float(operands.data.dtype):
        # The kernels compare wider floats in one instruction, and so catch up sooner.
        is_narrow = operands.data.dtype.itemsize < 4
        limit = _SMALL_SINGLE_VALUES if is_single and is_narrow else _SMALL_FLOATS
        return elements <= limit and slots <= max(elements, _SMALL_FLOATS // 4)
    fits_a_key = operands.data.dtype.itemsize <= 4
    limit = _SMALL_SINGLE_VALUES if is_single and fits_a_key else _SMALL_ROWS_OF_VALUES
    return elements <= limit and slots <= _SMALL_RESULT
