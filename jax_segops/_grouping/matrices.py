"""Brings operands into the form that the kernels take: a batch of matrices [rows, width]."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jax_segops._core.shapes import DType, Shape, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._ffi import Kernels
from jax_segops._grouping.operands import Operands

# This must match BatchAxes::kMaxAxes in csrc/segment/problem.h.
_MAX_BATCH_AXES = 8


def varies_in_row(x: Array | None, axis: int) -> bool:
    """Whether ids or a mask have an entry per element, and not one for the whole row."""
    return x is not None and math.prod(x.shape[axis + 1 :]) != 1


class Matrices(NamedTuple):
    """Views arrays that broadcast to `shape` as matrices, with `axis` for their rows."""

    kernels: Kernels
    shape: Shape
    axis: int

    @property
    def batch(self) -> Shape:
        return self.shape[: self.axis]

    def of(self, x: Array | None, *, per_element: bool = False) -> Array | None:
        if x is None:
            return None
        # The kernels broadcast along batch axes by themselves. But XLA can split a batch axis over
        # devices only if every operand has its full length.
        shares_batch = not self.kernels.partitionable and self.axis <= _MAX_BATCH_AXES
        leading = (*(x.shape[: self.axis] if shares_batch else self.batch), x.shape[self.axis])
        if per_element or varies_in_row(x, self.axis):
            features = self.shape[self.axis + 1 :]
            return jnp.broadcast_to(x, (*leading, *features)).reshape(*leading, math.prod(features))
        return jnp.broadcast_to(x.reshape(*x.shape[: self.axis + 1], 1), (*leading, 1))

    def of_all(self, operands: Operands[Array]) -> dict[str, Array | None]:
        return {name: self.of(x) for name, x in operands._asdict().items()} | {
            "data": self.of(operands.data, per_element=True),
            "mask": self.of(operands.mask, per_element=varies_in_row(operands.ids, self.axis)),
        }

    def result(self, rows: int, dtype: DType) -> ShapedArray:
        return ShapedArray((*self.batch, rows, math.prod(self.shape[self.axis + 1 :])), dtype)

    def restore(self, result: Array) -> Array:
        return result.reshape(replace(self.shape, self.axis, result.shape[self.axis]))
