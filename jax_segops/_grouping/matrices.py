"""Brings operands into the form that the kernels take: a batch of matrices [rows, width]."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import DType, Shape, replace
from jax_segops._core.unstable import ShapedArray
from jax_segops._ffi import Kernels
from jax_segops._grouping.operands import Operands

# This must match BatchAxes::kMaxAxes in csrc/extremum/problem.h.
_MAX_BATCH_AXES = 8


def width_of(shape: Shape, axis: int) -> int:
    return math.prod(shape[axis + 1 :])


def varies_in_row(x: Array | None, axis: int) -> bool:
    """Whether ids or a mask have an entry per element, and not one for the whole row."""
    return x is not None and width_of(x.shape, axis) != 1


def shared_trailing_axes(shape: Shape, axis: int) -> int:
    """For weights of this shape, how many of the data's last axes share one weight."""
    features = shape[axis + 1 :]
    return next((i for i, size in enumerate(reversed(features)) if size != 1), len(features))


def sum_dtype(dtype: DType) -> DType:
    """The type in which values are added up, and in which the kernels take weights."""
    is_narrow_float = ordering.is_float(dtype) and dtype.itemsize < 4
    return np.dtype(np.float32) if is_narrow_float else dtype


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

    def heads(self, shared_axes: int) -> "Matrices":
        """The matrices of weights, which have a column for each head.

        A head is a run of the data's columns that share a weight: those of its last `shared_axes`.
        """
        return self._replace(shape=self.shape[: len(self.shape) - shared_axes] + (1,) * shared_axes)

    def of_weights(self, weights: Array | None) -> Array | None:
        if weights is None:
            return None
        heads = self.heads(shared_trailing_axes(weights.shape, self.axis))
        return heads.of(weights.astype(sum_dtype(weights.dtype)))

    def of_all(self, operands: Operands[Array]) -> dict[str, Array | None]:
        return {
            "data": self.of(operands.data, per_element=True),
            "ids": self.of(operands.ids),
            "offsets": self.of(operands.offsets),
            "take": self.of(operands.take),
            "mask": self.of(operands.mask, per_element=varies_in_row(operands.ids, self.axis)),
            "fill": self.of(operands.fill),
            "weights": self.of_weights(operands.weights),
        }

    def result(self, rows: int, dtype: DType) -> ShapedArray:
        return ShapedArray((*self.batch, rows, width_of(self.shape, self.axis)), dtype)

    def restore(self, result: Array) -> Array:
        return result.reshape(replace(self.shape, self.axis, result.shape[self.axis]))
