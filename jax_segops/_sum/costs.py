"""Decides whether `implementation=None` uses a kernel, or plain JAX because that is faster."""

import math

from jax import Array

from jax_segops._grouping.matrices import width_of
from jax_segops._sum.operation import Factors, Product

_SMALL_ELEMENTS = 4096
_MIN_WIDTH = 32
_MIN_TAKEN_WIDTH = 2


def is_small(op: Product, factors: Factors[Array]) -> bool:
    return math.prod(factors.shape(op)) <= _SMALL_ELEMENTS


def kernel_pays(op: Product, factors: Factors[Array]) -> bool:
    if is_small(op, factors):
        return False
    if factors.offsets is not None:
        return True
    shape = factors.shape(op)
    width = width_of(shape, op.axis)
    if op.result == "weights":
        return width > width_of(factors.result_shape(op), op.axis)
    if factors.take is not None:
        return width >= _MIN_TAKEN_WIDTH
    return op.result == "sums" and width >= _MIN_WIDTH
