"""Decides whether `implementation=None` uses a CPU kernel, or plain JAX because that is faster.

XLA's own scatter and gather of rows are about as fast as memory allows. The kernels gain where they
spare it an array of the rows, a search for each row's segment, or the spare rows of a long sum.
"""

import math

from jax import Array

from jax_segops._core.shapes import present
from jax_segops._grouping.operands import Operands
from jax_segops._sum import spare_rows
from jax_segops._sum.operation import Product

# Up to this size, the cost of calling a kernel outweighs what it saves.
_SMALL_ELEMENTS = 4096
# Plain JAX searches the offsets for each row, so with offsets that happens sooner.
_SMALL_SEARCH = 64
# The kernels start afresh on each entry of a batch, which takes as long as this many elements do.
# XLA reads ids that the entries share only once.
_SMALL_ENTRY = 256
# XLA builds the products of narrower rows faster than the kernel saves them.
_MIN_WIDTH = 32
# XLA's gather moves narrower rows one value at a time.
_MIN_GATHERED_WIDTH = 8


def is_small(operands: Operands[Array]) -> bool:
    searches_long = operands.offsets is not None and operands.rows > _SMALL_SEARCH
    has_small_entries = operands.shares_grouping and operands.rows * operands.width <= _SMALL_ENTRY
    return (math.prod(operands.shape) <= _SMALL_ELEMENTS or has_small_entries) and not searches_long


def kernel_pays(op: Product, operands: Operands[Array], *, subtracts: bool = False) -> bool:
    """`subtracts` says that the kernel also subtracts each segment's row from those of the data."""
    if not operands.rows_are_cheap_to_build(op.result_shape(operands)):
        return True
    is_long = spare_rows.are_needed(op.dtype, operands.rows)
    if is_long and not op.result_has_rows(operands):
        return True
    if is_small(operands) or operands.varies_in_row(operands.ids, operands.mask):
        return False
    if subtracts or op.summed_axes or present([operands.offsets, operands.take]):
        return True
    # What remains is one scatter or gather, which XLA fuses with any product that follows it.
    if op.result == "per_segment":
        builds_rows = operands.weights is not None or operands.data.dtype != op.dtype
        return builds_rows and operands.width >= _MIN_WIDTH
    return (
        op.result == "data"
        and operands.weights is None
        and is_long
        and operands.width < _MIN_GATHERED_WIDTH
    )
