"""Decides whether `implementation=None` uses a CPU kernel, or plain JAX because that is faster.

XLA's own scatter and gather of rows are about as fast as memory allows. The kernels gain where they
spare it an array of the rows, a search for each row's segment, or the spare rows of a long sum.
"""

import math

from jax import Array

from jax_segops._grouping.operands import Operands
from jax_segops._sum import spare_rows
from jax_segops._sum.operation import Product

# Up to this size, the cost of calling a kernel outweighs what it saves.
_SMALL_ELEMENTS = 4096
# For narrower rows, grouping them takes longer than building their array. Without `take`, XLA
# builds that array faster, since it reads the rows in order.
_MIN_TAKEN_WIDTH = 8
_MIN_WIDTH = 32


def is_small(operands: Operands[Array]) -> bool:
    return math.prod(operands.shape) <= _SMALL_ELEMENTS


def kernel_pays(op: Product, operands: Operands[Array]) -> bool:
    if not op.result_has_rows(operands) and spare_rows.are_needed(op.dtype, operands.rows):
        return True
    if is_small(operands) or operands.varies_in_row(operands.ids, operands.mask):
        return False
    return True


def winners_kernel_pays(operands: Operands[Array]) -> bool:
    # With `take`, the kernel first sorts all the rows taken, while plain JAX scatters only the
    # winners. So the kernel pays only if there are more winners than rows taken.
    return not is_small(operands) and (
        operands.take is None or operands.num_segments * operands.width > operands.rows
    )
