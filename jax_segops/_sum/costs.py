"""Decides whether `implementation=None` uses a kernel, or plain JAX because that is faster.

XLA's own scatter and gather of rows are about as fast as memory allows. The kernels gain where they
spare it an array of the rows, or a search for each row's segment.
"""

import math

from jax import Array

from jax_segops._grouping.matrices import width_of
from jax_segops._sum.operation import Factors, Product

# Up to this size, the cost of calling a kernel outweighs what it saves.
_SMALL_ELEMENTS = 4096
# For narrower rows, grouping them takes longer than building their array. Without `take`, XLA
# builds that array faster, since it reads the rows in order.
_MIN_TAKEN_WIDTH = 8
_MIN_WIDTH = 32


def is_small(op: Product, factors: Factors[Array]) -> bool:
    return math.prod(factors.shape(op)) <= _SMALL_ELEMENTS


def kernel_pays(op: Product, factors: Factors[Array]) -> bool:
    if is_small(op, factors):
        return False
    if factors.offsets is not None:
        return True
    width = width_of(factors.shape(op), op.axis)
    if op.result == "weights":
        # Plain JAX builds the products before it adds them up, unless there is nothing to add.
        return width > width_of(factors.result_shape(op), op.axis)
    if factors.take is not None:
        return width >= _MIN_TAKEN_WIDTH
    # It also builds the rows that it scatters, if it has to weight or convert them first.
    builds_rows = factors.data is not None and (
        factors.weights is not None or factors.data.dtype != op.dtype
    )
    return builds_rows and width >= _MIN_WIDTH
