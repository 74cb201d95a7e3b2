"""Calls a kernel by name. csrc/ffi/call.h is what the kernel sees of it.

Operands and results travel by position, and two attributes list their names. Scratch memory is
one more result, so that XLA plans it and a kernel allocates nothing.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jax import Array

from jax_segops import _extensions
from jax_segops._core.custom_call import custom_call
from jax_segops._core.shapes import Shape
from jax_segops._core.unstable import ShapedArray


class DeclinedError(Exception):
    """A kernel leaves this call to plain JAX."""


class Kernels(NamedTuple):
    """A platform's kernels. If `partitionable`, XLA may split the batch axes over devices."""

    module: ModuleType
    partitionable: bool = False

    def call(
        self,
        kernel: str,
        operands: Mapping[str, Array | None],
        results: Mapping[str, ShapedArray | None],
        options: Mapping[str, int],
        batch: Shape,
    ) -> dict[str, Array]:
        """Returns the `results` by name. All arrays start with the axes of `batch`."""
        arrays = {name: x for name, x in operands.items() if x is not None}
        types = {name: aval for name, aval in results.items() if aval is not None}
        scratch = self._scratch_type(kernel, arrays, types, options, batch)
        _, *outputs = custom_call(
            _extensions.target_name(kernel, partitionable=self.partitionable),
            list(arrays.values()),
            [scratch, *types.values()],
            {"kernel": kernel, "operands": " ".join(arrays), "results": " ".join(types)}
            | {name: np.int64(value) for name, value in options.items()},
            split_axes=len(batch) if self.partitionable else None,
        )
        return dict(zip(types, outputs, strict=True))

    def _scratch_type(
        self,
        kernel: str,
        operands: Mapping[str, Array],
        results: Mapping[str, ShapedArray],
        options: Mapping[str, int],
        batch: Shape,
    ) -> ShapedArray:
        # Any share of a split batch must come with enough scratch, so each entry brings its own.
        split = batch if self.partitionable else ()

        def describe(arrays: Mapping[str, Array | ShapedArray]) -> dict[str, tuple[str, Shape]]:
            return {
                name: (x.dtype.name, (1,) * len(split) + x.shape[len(split) :])
                for name, x in arrays.items()
            }

        size = self.module.scratch_bytes(kernel, describe(operands), describe(results), options)
        if size is None:
            raise DeclinedError(kernel)
        return ShapedArray((*split, size), np.uint8)
