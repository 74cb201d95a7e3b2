"""Decides whether `implementation=None` uses a kernel, or plain JAX because that is faster.

The numbers come from timing both on a CPU. On a GPU, the kernels are left out only where plain JAX
is one scatter, and csrc/cuda/extremum/reduce.cc then decides.
"""

import math

from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import present
from jax_segops._extremum.operation import Reduction
from jax_segops._grouping.operands import Operands

# A kernel call takes about a microsecond, and XLA cannot fuse it with the steps around it, so its
# operands and results pass through memory. Up to these sizes, that outweighs what it saves.
_SMALL_SINGLE_VALUES = 8192
_SMALL_ROWS_OF_VALUES = 1024
_SMALL_RESULT = 256 * 1024
# For float values without indices the kernels are faster, and plain JAX is slower, since it must
# look up each result's exact bits. So the kernels take over sooner.
_SMALL_FLOATS = 2048
_SMALL_FLOAT_RESULT = 512
# XLA's own scatter is exact for integers, and as fast as the kernels for rows shorter than this.
_MIN_INTEGER_ROW_BYTES = 128
# With this many rows per segment, and one value per row, the kernels can skip most rows without
# scattering them.
_MIN_ROWS_TO_SKIP = 1024
# The kernel that applies weights takes long to start on an entry of a batch, and on each segment.
# Up to these sizes XLA builds the products sooner.
_SMALL_WEIGHTED_ENTRY = 1024
_FEW_WEIGHTED_ROWS = 2


def is_small(op: Reduction, operands: Operands[Array]) -> bool:
    shape = operands.shape
    elements, slots = math.prod(shape), math.prod(operands.shape_with(operands.num_segments))
    is_single = operands.width == 1 and operands.offsets is None
    if not op.with_indices and ordering.is_float(operands.data.dtype):
        # The kernels compare wider floats in one instruction, and so catch up sooner.
        is_narrow = operands.data.dtype.itemsize < 4
        limit = _SMALL_SINGLE_VALUES if is_single and is_narrow else _SMALL_FLOATS
        return elements <= limit and slots <= max(elements, _SMALL_FLOAT_RESULT)
    fits_a_key = operands.data.dtype.itemsize <= 4
    limit = _SMALL_SINGLE_VALUES if is_single and fits_a_key else _SMALL_ROWS_OF_VALUES
    return elements <= limit and slots <= _SMALL_RESULT


def _rows_are_cheap(operands: Operands[Array]) -> bool:
    return operands.rows_are_cheap_to_build(operands.shape_with(operands.num_segments))


def products_pay_on_a_cpu(operands: Operands[Array]) -> bool:
    """Whether to build the weighted rows although the kernel could apply the weights."""
    return _rows_are_cheap(operands) and (
        operands.rows * operands.width <= _SMALL_WEIGHTED_ENTRY
        or operands.rows <= _FEW_WEIGHTED_ROWS * operands.num_segments
    )


def is_one_scatter(op: Reduction, operands: Operands[Array]) -> bool:
    """Whether plain JAX needs just one exact scatter, of integers in their own width.

    For indices, it clears a table of keys, scatters into it and decodes it. For exact float values,
    it reads the data a second time. With offsets, it runs a search for each row. With a fill value,
    it needs a second scatter.
    """
    needs_more = op.with_indices or present([operands.offsets, operands.fill])
    return not needs_more and not ordering.is_float(operands.data.dtype)


def kernel_pays_on_a_cpu(op: Reduction, operands: Operands[Array]) -> bool:
    if is_small(op, operands):
        return False
    # On a CPU, XLA builds the rows before it scatters them.
    builds_rows = present([operands.take, operands.mask, operands.weights])
    if builds_rows or not is_one_scatter(op, operands) or not _rows_are_cheap(operands):
        return True
    width = operands.width
    return width * operands.data.dtype.itemsize >= _MIN_INTEGER_ROW_BYTES or (
        width == 1 and operands.rows >= _MIN_ROWS_TO_SKIP * operands.num_segments
    )
