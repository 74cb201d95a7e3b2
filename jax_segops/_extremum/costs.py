"""Decides whether `implementation=None` uses a kernel, or plain JAX because that is faster.

The numbers for a CPU come from the sweep in docs/benchmarks.md. The rule for a GPU comes from
counting launches and memory traffic, and has not been measured.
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

# The CUDA kernels group rows by segment only in calls with more elements than this. It matches
# kMaxUngroupedElements in csrc/cuda/extremum/thresholds.h.
_GPU_SMALL_ELEMENTS = 1 << 20
# Every GPU has room for this many keys in shared memory. It follows from kAssuredSharedBytes in
# csrc/cuda/launch_parameters.h.
_GPU_SHARED_SLOTS = 6144
# For rows at least this wide, a scatter needs 32 or more atomic operations per row, while grouping
# the rows needs one.
_GPU_MIN_INTEGER_WIDTH = 32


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


def kernel_pays(platform: str | None, op: Reduction, operands: Operands[Array]) -> bool:
    return (_pays_on_a_gpu if platform == "cuda" else _pays_on_a_cpu)(op, operands)


def _pays_on_a_gpu(op: Reduction, operands: Operands[Array]) -> bool:
    # In each of these cases, plain JAX does at least as much work as the kernels. For indices, it
    # clears a table of keys, scatters into it and decodes it, which is the most that the kernels
    # ever do. For exact float values, it reads the data a second time and then takes a branch, for
    # which the host must wait. With offsets, it runs a search for each row. With a fill value, it
    # needs a second scatter.
    if (
        op.with_indices
        or ordering.is_float(operands.data.dtype)
        or operands.offsets is not None
        or operands.fill is not None
    ):
        return True
    # What remains is one exact scatter of integers, in their own width. The kernels can beat that
    # only with fewer atomics: by grouping wide rows, or with a table in shared memory.
    shape = operands.shape
    if math.prod(shape) <= _GPU_SMALL_ELEMENTS:
        return False
    width = operands.width
    if width == 1:
        has_many_rows = operands.rows >= _MIN_ROWS_TO_SKIP * operands.num_segments
        return has_many_rows and operands.num_segments <= _GPU_SHARED_SLOTS
    has_whole_rows = not operands.varies_in_row(operands.ids, operands.mask)
    return has_whole_rows and width >= _GPU_MIN_INTEGER_WIDTH


def _pays_on_a_cpu(op: Reduction, operands: Operands[Array]) -> bool:
    if is_small(op, operands):
        return False
    data = operands.data
    # XLA needs just one scatter for integer values by ids, unless one of these adds work.
    extras = operands.offsets, operands.take, operands.mask, operands.weights, operands.fill
    if op.with_indices or ordering.is_float(data.dtype) or present(extras):
        return True
    width = operands.width
    return width * data.dtype.itemsize >= _MIN_INTEGER_ROW_BYTES or (
        width == 1 and operands.rows >= _MIN_ROWS_TO_SKIP * operands.num_segments
    )
