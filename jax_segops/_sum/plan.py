"""What the primitive behind sums and their derivatives computes, and how it runs.

Row `r` links a row of the data with its segment, through its weights. Given two of these three
factors, the primitive computes an array that is shaped as the third:

    per_segment[ids[r]] += weights[r] * data[take[r]]
    data[take[r]]       += weights[r] * per_segment[ids[r]]
    weights[r]           = data[take[r]] * per_segment[ids[r]]

The first is the weighted sum. The others are its transposes, and their transposes are again among
the three. So this one primitive gives derivatives of every order.

The primitives of `winners.py` and `_variance.py` are such products too, with other weights.
"""

import dataclasses
import functools
import math
from dataclasses import replace
from typing import ClassVar, Literal, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core.arguments import Implementation
from jax_segops._core.layout import mesh_of
from jax_segops._core.primitive import LoweringContext
from jax_segops._core.shapes import DType, Shape, Shaped, broadcast_along, exceeds_int32, present
from jax_segops._dispatch import IS_SMALL
from jax_segops._grouping import planning
from jax_segops._grouping.operands import Operands
from jax_segops._sum import scatters

_T = TypeVar("_T", bound=Shaped)
Factor = Literal["data", "weights", "per_segment"]
Method = Literal["fixed point", "float64", "spare rows", "differences", "checked differences"]

_FLOATS = (np.float32, np.float64, np.float16, jnp.bfloat16)
# Sums wrap around, so the kernel adds up all of these as int32.
_INTEGERS = (np.int32, np.uint32, np.int16, np.uint16, np.int8, np.uint8)
# Up to this many elements, the cost of calling a kernel outweighs what it saves. A bare scatter
# keeps up with it for longer.
_SMALL_ELEMENTS, _SMALL_SCATTER = 4096, 2**15
# Plain JAX searches offsets for each row. That costs little for this many rows, or if this many
# entries of a batch share the result.
_SMALL_SEARCH, _MIN_SHARERS = 64, 16
# A kernel fills its vectors with consecutive rows if segments are this long. That then beats making
# columns of a batch.
_MIN_STRETCH = 16
# Only grouped rows can read 16-bit floats. For narrower rows, a table of float32 is faster.
_MIN_16_BIT_WIDTH = 32
# Up to this many values for each id, a copy of the terms in float64 costs less than counting ids.
_MAX_DOUBLED_WIDTH = 8

# These come from counting a GPU's launches and atomics. Fixed point makes two atomics for each
# element. The kernel's sort takes a dozen launches, and costs the same at any width. So fixed point
# should be faster for small sums, and for narrow ones.
_MAX_SMALL_ON_A_GPU, _MAX_NARROW_ON_A_GPU = 2**20, 4
# Atomics on one address wait for each other. So a small table gets copies, up to this many sums in
# all, as long as each is left this many terms. Fewer copies would not repay the launches to merge
# them.
_MAX_COPIED_SUMS, _MIN_TERMS_PER_COPY, _MIN_COPIES = 2**14, 32, 32


@dataclasses.dataclass(frozen=True)
class Product:
    """The factor named `result` is absent from the operands, and so are weights that are all 1."""

    result: Factor
    # The type of the result and of the factors, apart from the data, which may be narrower.
    dtype: DType
    implementation: Implementation
    # The other axes along which the result is added up, counted from the end.
    summed_axes: tuple[int, ...] = ()
    # Whether the weights are worked out from other operands, as deviations are.
    has_own_weights: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return {"per_segment": "sum", "data": "spread", "weights": "dot product"}[self.result]

    def lacking(self, platform: str | None, operands: Operands[Array]) -> str:
        """What the platform's kernels were not written for, if the call is such a thing."""
        # On a GPU, one scatter is exact for integers, and one gather is enough where no rows meet.
        if platform == "cuda" and self.result_has_rows(operands):
            return f"a {self.name} on a GPU"
        known = _FLOATS if platform == "cuda" else (*_FLOATS, *_INTEGERS)
        others = [x.dtype for x in self.factors(operands).values() if x.dtype not in known]
        return f"a {self.name} of {others[0]}" if others else ""

    def bare(self) -> "Product":
        """The product of the same shape whose weights are among the operands."""
        return Product(self.result, self.dtype, self.implementation, self.summed_axes)

    def factors(self, operands: Operands[_T]) -> dict[str, _T]:
        names = {"data", "weights", "per_segment"} - {self.result}
        return {name: x for name, x in operands.arrays().items() if name in names}

    def result_has_rows(self, operands: Operands[_T]) -> bool:
        """If not, several rows can add to the same element of the result."""
        return self.result not in operands.without_rows

    def result_rows(self, operands: Operands[_T]) -> int:
        rows = {"data": operands.data_rows, "weights": operands.rows}
        return rows.get(self.result, operands.num_segments)

    def unsummed_shape(self, operands: Operands[_T]) -> Shape:
        return operands.shape_with(self.result_rows(operands))

    def result_shape(self, operands: Operands[_T]) -> Shape:
        shape = self.unsummed_shape(operands)
        return tuple(1 if d in self.summed_axes else n for d, n in enumerate(shape, -len(shape)))


class Count(Product):
    """A sum whose data is all ones."""

    name = "count"


@dataclasses.dataclass(frozen=True, kw_only=True)
class SumPlan(planning.RowPlan):
    """If it folds an axis, or builds the rows for a kernel, the new call is then planned again."""

    # A summed axis of the batch that first becomes more rows, or for a dot product more columns.
    # This spares each entry its own gradient of an array that they share.
    folded_axis: int | None = None
    # Whether the kernel gets 16-bit floats as float32.
    widens: bool = False
    # How plain JAX adds up, and into how many copies of its table.
    method: Method = "spare rows"
    copies: int = 1

    def steps(self) -> list[str]:
        return super().steps() + ["the batch shares one result"] * (self.folded_axis is not None)


def plan(context: LoweringContext, op: Product, operands: Operands[Array]) -> SumPlan:
    if not context.is_symbolic:
        for d in op.summed_axes:
            if _folding_saves_memory(op, operands, d):
                return SumPlan(folded_axis=d)

    if isinstance(op, Count) and not present([operands.ids, operands.take, operands.mask]):
        # On a CPU, checking that offsets are clean takes far less time than cleaning them.
        checks = context.platform == "cpu" and context.auto_devices == 1 and not context.is_symbolic
        method: Method = "checked differences" if checks else "differences"
        return SumPlan(why_plain="the counts are differences of offsets", method=method)

    on_gpu, result = context.platform == "cuda", op.result_shape(operands)
    found = planning.choose(
        SumPlan(rows_axis=planning.whole_rows_axis(operands)),
        context,
        op.implementation,
        operands,
        lambda: (why_slower_on_a_gpu if on_gpu else why_slower_on_a_cpu)(op, operands),
        lacking=op.lacking(context.platform, operands),
        result=result,
        splits=functools.partial(_splits_on_a_gpu, op) if on_gpu else planning.splits_in_blocks,
    )
    if found.why_plain:
        method, copies = _scatter_for(context, op, operands)
        return replace(found, method=method, copies=copies)
    if on_gpu:
        return found

    factors = op.factors(operands).values() or [operands.arrays()[operands.data_name]]
    has_stretches = (
        op.result != "weights" and not op.has_own_weights and has_long_stretches(operands)
    )
    as_columns = planning.is_faster_as_columns(found, operands, *factors)
    if as_columns and not op.summed_axes and not has_stretches:
        width = math.prod(operands.shape) // operands.rows
        return replace(found, rows_axis=0, widens=width < _MIN_16_BIT_WIDTH)
    if _is_faster_built(op, operands) and planning.rows_are_cheap(operands, result):
        return SumPlan(builds_rows=True)
    found = replace(found, widens=operands.width < _MIN_16_BIT_WIDTH)
    return planning.with_tiny_entries_joined(found, context, operands)


def _folding_saves_memory(op: Product, operands: Operands[Array], d: int) -> bool:
    """Whether the summed axis `d` is one of the batch, and each entry's result would be large."""
    axis, shape = operands.axis, operands.shape
    if len(shape) + d >= axis or shape[d] == 1:
        return False
    if op.result == "weights":  # The entries need the same rows, and factors smaller than results.
        factors = sum(x.size for x in op.factors(operands).values())
        results = math.prod(op.result_shape(operands)) * shape[d]
        return all(x.shape[d] == 1 for x in operands.grouping) and factors < results
    # An entry's ids, sources, mask and weights must be smaller than its result.
    by_row = present([operands.ids, operands.mask, operands.weights])
    per_row = 2 + sum(math.prod(x.shape[axis + 1 :]) for x in by_row)
    like_result = operands.LIKE_DATA if op.result == "data" else operands.BY_SEGMENT
    longest = max(operands.rows, operands.data_rows, operands.num_segments)
    return (
        per_row * operands.rows < math.prod(op.unsummed_shape(operands)[axis:])
        and all(x.shape[d] == 1 for name, x in operands.arrays().items() if name in like_result)
        and not exceeds_int32(shape[d] * longest)
    )


def _is_faster_built(op: Product, operands: Operands[Array]) -> bool:
    """XLA is quicker than the kernel to mask single values, and to weigh less than a vector."""
    if op.result != "per_segment" or op.has_own_weights:
        return False
    if operands.width == 1:  # But the kernel has a loop of its own for a CSR matrix times a vector.
        is_csr = operands.borders is not None and operands.take is not None
        if operands.mask is not None or (isinstance(op, Count) and operands.take is not None):
            return True
        return operands.weights is not None and not is_csr
    heads = (
        0 if operands.weights is None else math.prod(operands.weights.shape[operands.axis + 1 :])
    )
    return heads < operands.width < planning.MIN_VECTOR_WIDTH * heads


def is_small(operands: Operands[Array], limit: int = _SMALL_ELEMENTS) -> bool:
    searches_long = operands.borders is not None and operands.rows > _SMALL_SEARCH
    return math.prod(operands.shape) <= limit and not searches_long


def has_long_stretches(operands: Operands[Array]) -> bool:
    """Whether a kernel can fill its vectors with consecutive rows, as it does without weights."""
    is_bare = operands.borders is not None and not present([operands.take, operands.weights])
    return is_bare and operands.rows >= _MIN_STRETCH * operands.num_segments


def why_slower_on_a_cpu(op: Product, operands: Operands[Array]) -> str:
    axis, has_rows = operands.axis, op.result_has_rows(operands)
    if op.dtype in _INTEGERS[1:]:
        return "the kernel would need a copy in int32"
    if not has_rows and scatters.needs_care(op.dtype, operands.rows):
        return IS_SMALL if is_small(operands) and operands.width <= _MAX_DOUBLED_WIDTH else ""
    if is_small(operands, _SMALL_SCATTER if operands.borders is None else _SMALL_ELEMENTS):
        return IS_SMALL
    has_narrow_heads = operands.width > 1 and _is_faster_built(op, operands)
    if operands.varies_in_row(operands.ids, operands.mask) or (
        has_narrow_heads and operands.borders is None
    ):
        return "XLA is faster with ids, a mask or weights for so few columns each"
    searches = 0 if operands.borders is None else math.prod(operands.borders.shape[:axis])
    has_ids = _MIN_SHARERS * searches <= math.prod(operands.shape[:axis])
    # XLA's gather moves a narrow row one value at a time, which only a product with weights hides.
    is_simple = operands.weights is not None or operands.width >= 2 * planning.MIN_VECTOR_WIDTH
    is_simple = operands.width == 1 or (is_simple and not op.summed_axes and operands.take is None)
    if not op.has_own_weights and has_rows and has_ids and is_simple:
        return "it only gathers, which XLA fuses with what follows"
    return ""


def why_slower_on_a_gpu(op: Product, operands: Operands[Array]) -> str:
    needs_no_sort = op.result == "per_segment" and operands.borders is not None
    if needs_no_sort or _is_large_and_wide(op, operands):
        return ""
    return "a small or narrow sum is faster in fixed point, without a sort"


def _is_large_and_wide(op: Product, operands: Operands[Array]) -> bool:
    elements = max(math.prod(operands.shape), math.prod(op.unsummed_shape(operands)))
    # The kernel takes columns that are grouped differently one at a time.
    width = 1 if operands.varies_in_row(operands.ids, operands.mask) else operands.width
    is_narrow = width <= _MAX_NARROW_ON_A_GPU
    is_narrow &= scatters.words_needed(op.dtype, operands.rows) == 1
    return elements > _MAX_SMALL_ON_A_GPU and not is_narrow


def _splits_on_a_gpu(op: Product, context: LoweringContext, operands: Operands[Array]) -> bool:
    """Plain JAX makes so many atomics for a large and wide sum that it pays to guess the sharding.

    It looks data-parallel if the devices lie along one mesh axis, and each can get whole entries.
    """
    mesh, devices = mesh_of(context.operand_types.values()), context.auto_devices
    divides = any(size % devices == 0 for size in operands.shape[: operands.axis])
    guesses = devices in mesh.axis_sizes and divides and _is_large_and_wide(op, operands)
    return guesses or planning.splits_in_blocks(context, operands)


def _scatter_for(
    context: LoweringContext, op: Product, operands: Operands[Array]
) -> tuple[Method, int]:
    """Plain JAX's way to add up, and the number of copies of its table."""
    rows, targets = operands.rows, op.result_rows(operands)
    # Only floats round, so only their sums depend on the order in which a GPU's atomics land.
    if context.platform == "cuda" and jnp.issubdtype(op.dtype, jnp.inexact):
        if context.is_symbolic or context.auto_devices > 1:  # Devices would exchange every copy.
            return "fixed point", 1
        sums = math.prod(op.unsummed_shape(operands))
        copies = min(_MAX_COPIED_SUMS // sums, rows // (_MIN_TERMS_PER_COPY * targets))
        return "fixed point", copies if copies >= _MIN_COPIES else 1
    targeting = [operands.take] + [operands.ids, operands.borders] * (op.result == "per_segment")
    if context.platform == "cpu" and scatters.needs_care(op.dtype, rows) and present(targeting):
        own = broadcast_along(operands.axis, rows, targeting)
        width = math.prod(n for n, size in zip(operands.shape, own, strict=True) if size == 1)
        if isinstance(width, int) and width <= _MAX_DOUBLED_WIDTH:
            return "float64", 1
    return "spare rows", 1
