"""The kernels' view of the operands: a batch of matrices [rows, width]."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jax_segops._core.ordering import sum_dtype
from jax_segops._core.shapes import DType, Shape, ShapedArray
from jax_segops._dispatch import Kernels
from jax_segops._grouping.operands import Operands

# This must match BatchAxes::kMaxAxes in csrc/grouping/grouping.h.
_MAX_BATCH_AXES = 8


class Matrices(NamedTuple):
    """Views arrays that broadcast with `operands` as matrices, and calls a kernel on them."""

    kernels: Kernels
    operands: Operands[Array]

    @property
    def batch(self) -> Shape:
        return self.operands.shape[: self.operands.axis]

    @property
    def features(self) -> Shape:
        return self.operands.shape[self.operands.axis + 1 :]

    def heads(self, shape: Shape) -> Shape:
        """The features of the matrix for weights of this shape, which has a column for each head.

        A head is a run of the data's columns that share a weight: those of its last few axes.
        """
        own = shape[self.operands.axis + 1 :]
        varying = max((d + 1 for d, size in enumerate(own) if size != 1), default=0)
        return self.features[:varying] + own[varying:]

    def of(self, x: Array, features: Shape | None = None) -> Array:
        """The matrices of `x`, broadcast to `features` or else to those of the data."""
        axis, features = self.operands.axis, self.features if features is None else features
        # The kernels broadcast along batch axes by themselves. But XLA can split a batch axis over
        # devices only if every operand has its full length.
        shares_batch = not self.kernels.is_split and axis <= _MAX_BATCH_AXES
        leading = (*(x.shape[:axis] if shares_batch else self.batch), x.shape[axis])
        return jnp.broadcast_to(x, (*leading, *features)).reshape(*leading, math.prod(features))

    def of_operands(self, *names: str) -> dict[str, Array]:
        """The matrices of those operands among `names` that the call has."""
        operands = self.operands

        def of_one(name: str, x: Array) -> Array:
            if name == "weights":
                return self.of(x.astype(sum_dtype(x.dtype)), self.heads(x.shape))
            # Ids with an entry per element need a mask with one too.
            is_wide = name == "data" or operands.varies_in_row(
                x, operands.ids if name == "mask" else None
            )
            return self.of(x, None if is_wide else (1,) * len(self.features))

        return {name: of_one(name, x) for name, x in operands.arrays().items() if name in names}

    def call(
        self,
        kernel: str,
        operands: Mapping[str, Array],
        results: Mapping[str, tuple[Shape, DType]],
        options: Mapping[str, int],
    ) -> dict[str, Array]:
        """Adds the operands that group the rows, and returns results of these shapes and dtypes."""
        axis, joined = self.operands.axis, self.operands.joined_entries
        types = {
            name: ShapedArray((*shape[: axis + 1], math.prod(shape[axis + 1 :])), dtype)
            for name, (shape, dtype) in results.items()
        }
        found = self.kernels.call(
            kernel,
            {**operands, **self.of_operands("ids", "offsets", "lengths", "take", "mask")},
            types,
            {**options, "clip_ids": self.operands.clip_ids, "joined_entries": joined},
            self.batch,
        )
        return {name: found[name].reshape(shape) for name, (shape, _) in results.items()}
