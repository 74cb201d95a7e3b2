"""Says whether a platform's kernels can run, calls them, and records what ran.

csrc/ffi/call.h is the C++ side of a call. Operands and results are passed by position, and two
attributes list their names. Scratch memory is declared as one more result, so that XLA allocates it
and a kernel never has to.
"""

import contextvars
import dataclasses
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from jax import Array

from jax_segops import _extensions
from jax_segops._core import layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.primitive import LoweringContext, Op, Operands, Results, custom_call
from jax_segops._core.shapes import Shape, ShapedArray

MIGHT_GATHER = "XLA might gather a kernel's input from other devices"
IS_SMALL = "plain JAX is faster at this size"
# A kernel that has a strategy of this name takes it, or declines the call if it cannot.
forced_strategy: contextvars.ContextVar[str | None] = contextvars.ContextVar("forced", default=None)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """How one call runs on one device, and why. Each operation has a function `plan` for it."""

    # Why plain JAX runs. It is empty if a kernel does.
    why_plain: str = ""
    # Whether XLA may split the kernel's batch axes over devices.
    is_split: bool = False
    # Whether there is an array of the rows that `take` and `weights` stand for.
    builds_rows: bool = False

    def steps(self) -> list[str]:
        """In words, how the call is restated before a kernel gets it."""
        return []


AnyPlan = TypeVar("AnyPlan", bound=Plan)


class Run(NamedTuple):
    plan: Plan
    op: Any
    operands: Any
    # The name and the strategy of each kernel that was called. Not all kernels name a strategy.
    kernels: list[tuple[str, str]]


class _DeclinedError(Exception):
    pass


def why_no_kernel(context: LoweringContext, how: Implementation, lacking: str = "") -> str:
    """The reason why no kernel can run a call, if there is one.

    `lacking` names what the operation's kernel was not written for, if the call is such a thing.
    Plain JAX then runs without a warning, even if the user asks for the kernels.
    """
    if how == "xla":
        return 'implementation="xla" asks for it'
    if lacking:
        return f"there is no kernel for {lacking}"
    if context.is_symbolic:
        if how == "native":
            raise ValueError(
                'implementation="native" needs static shapes, but a size is symbolic. '
                'Pass implementation="xla".'
            )
        return "a size is symbolic"
    if context.platform is None:
        if how == "native":
            raise RuntimeError(
                'implementation="native" needs a CPU or an NVIDIA GPU: jax_segops has no kernels '
                'for this platform. Pass implementation=None or "xla".'
            )
        return "the platform has no kernels"
    extension = _extensions.EXTENSIONS[context.platform]
    extension.check()
    if extension.module is None:
        message = f"The {extension.platform.upper()} kernels are {extension.describe()}"
        if how == "native":
            raise RuntimeError(f'implementation="native" is unavailable. {message}')
        if not extension.has_warned:
            extension.has_warned = True
            message = f"jax_segops is using slower plain JAX. {message}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        return "the kernels are not loaded, and `python -m jax_segops` says why"
    types = list(context.operand_types.values())
    if not layout.mesh_of(types).empty and types[0].size == 0:
        return "XLA cannot partition a custom call on empty arrays"
    return "the kernel declined the call" if context.was_declined else ""


class Kernels(NamedTuple):
    """A platform's kernels, for one run."""

    platform: str | None
    run: Run

    @property
    def is_split(self) -> bool:
        return self.run.plan.is_split

    def call(
        self,
        kernel: str,
        operands: Mapping[str, Array],
        results: Mapping[str, ShapedArray],
        options: Mapping[str, int],
        batch: Shape,
    ) -> dict[str, Array]:
        """Returns the `results` by name. All arrays start with the axes of `batch`."""
        module = _extensions.EXTENSIONS[str(self.platform)].module
        assert module is not None
        if (forced := forced_strategy.get()) in module.kernels[kernel]:
            options = {**options, "strategy": module.kernels[kernel].index(forced)}
        # If XLA splits the batch, it splits the scratch too. So each entry gets scratch of its own,
        # and then every device has enough for its share.
        split = batch if self.is_split else ()

        def describe(arrays: Mapping[str, Array | ShapedArray]) -> dict[str, tuple[str, Shape]]:
            return {
                name: (x.dtype.name, (1,) * len(split) + x.shape[len(split) :])
                for name, x in arrays.items()
            }

        if (answer := module.plan(kernel, describe(operands), describe(results), options)) is None:
            raise _DeclinedError
        scratch_bytes, strategy = answer
        self.run.kernels.append((kernel, strategy))
        _, *outputs = custom_call(
            _extensions.target_name(kernel, partitionable=self.is_split),
            list(operands.values()),
            [ShapedArray((*split, scratch_bytes), np.uint8), *results.values()],
            {"kernel": kernel, "operands": " ".join(operands), "results": " ".join(results)}
            | {name: np.int64(value) for name, value in options.items()},
            split_axes=len(batch) if self.is_split else None,
        )
        return dict(zip(results, outputs, strict=True))


def dispatch(
    context: LoweringContext,
    op: Op,
    operands: Operands,
    plan_for: Callable[[LoweringContext, Op, Operands], AnyPlan],
    follow: Callable[[AnyPlan, Kernels], Results],
) -> Results:
    """Plans a call, and has `follow` carry that out. Every operation's lowering comes here."""
    plan = plan_for(context, op, operands)
    context.runs.append(run := Run(plan, op, operands, []))
    try:
        return follow(plan, Kernels(context.platform, run))
    except _DeclinedError:
        context.runs.pop()
    return dispatch(dataclasses.replace(context, was_declined=True), op, operands, plan_for, follow)
