"""Calls a kernel by name. csrc/ffi/call.h is the C++ side of this interface.

Operands and results are passed by position, and two attributes list their names. Scratch memory is
declared as one more result, so that XLA allocates it and a kernel never has to.
"""

from collections.abc import Mapping
from types import ModuleType
from typing import NamedTuple

import numpy as np
from jax import Array

from jax_segops import _extensions, _probe
from jax_segops._core.custom_call import custom_call
from jax_segops._core.shapes import Shape
from jax_segops._core.unstable import ShapedArray


class NoKernelError(Exception):
    """Says why no kernel takes a call, so that plain JAX runs instead."""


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
        strategies = self.module.kernels[kernel]
        if (forced := _probe.forced_strategy.get()) in strategies:
            options = {**options, "strategy": strategies.index(forced)}
        scratch, strategy = self._plan(kernel, arrays, types, options, batch)
        _probe.record(_probe.KernelRun(kernel, strategy))
        _, *outputs = custom_call(
            _extensions.target_name(kernel, partitionable=self.partitionable),
            list(arrays.values()),
            [scratch, *types.values()],
            {"kernel": kernel, "operands": " ".join(arrays), "results": " ".join(types)}
            | {name: np.int64(value) for name, value in options.items()},
            split_axes=len(batch) if self.partitionable else None,
        )
        return dict(zip(types, outputs, strict=True))

    def _plan(
        self,
        kernel: str,
        operands: Mapping[str, Array],
        results: Mapping[str, ShapedArray],
        options: Mapping[str, int],
        batch: Shape,
    ) -> tuple[ShapedArray, str]:
        """Asks the kernel for the type of its scratch, and for the name of its strategy."""
        # If XLA splits the batch, it splits the scratch too. So each entry gets scratch of its own,
        # and then every device has enough for its share.
        split = batch if self.partitionable else ()

        def describe(arrays: Mapping[str, Array | ShapedArray]) -> dict[str, tuple[str, Shape]]:
            return {
                name: (x.dtype.name, (1,) * len(split) + x.shape[len(split) :])
                for name, x in arrays.items()
            }

        plan = self.module.plan(kernel, describe(operands), describe(results), options)
        if plan is None:
            raise NoKernelError("the kernel declined")
        size, strategy = plan
        return ShapedArray((*split, size), np.uint8), strategy
