"""Lowers a primitive to a JAX function that knows the platform and the devices."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from jax_segops._core import layout
from jax_segops._core.shapes import DType
from jax_segops._core.unstable import ShapedArray

KERNEL_PLATFORMS = ("cpu", "cuda")


@dataclasses.dataclass(frozen=True)
class LoweringContext:
    """What is known about a call only once JAX compiles it."""

    # One of KERNEL_PLATFORMS, or None for any other platform.
    platform: str | None
    # The types of the whole operands. Under Explicit mesh axes, the arrays that a lowering gets are
    # only one device's shards of them.
    operand_types: Mapping[str, ShapedArray]
    # Whether a size is symbolic, as it can be under `jax.export`.
    is_symbolic: bool
    # The number of devices along Auto mesh axes. XLA decides later how to split the call over them.
    auto_devices: int
    # Whether the mesh also has manual or Explicit axes. XLA cannot split a custom call then.
    is_partly_manual: bool

    def row_blocks(self, rows: int) -> int:
        """Into how many blocks to cut `rows`, so that any Auto sharding keeps each block whole."""
        return math.gcd(rows, self.auto_devices) if isinstance(rows, int) and rows else 1

    def row_blocks_pay(self, rows: int, results: int) -> bool:
        """Whether the blocks' results, `results` long each, are together no larger than `rows`."""
        count = self.row_blocks(rows)
        return count == 1 or (not self.is_symbolic and count * results <= rows)

    def mesh_axes(self, operand: str, axis: int) -> layout.MeshAxes:
        """The Explicit mesh axes over which an axis of an operand is sharded."""
        return layout.mesh_axes(layout.spec_of(self.operand_types[operand])[axis])


def field_names(tree: Any) -> list[str]:
    """The name of each array in a named tuple or dataclass that has this pytree structure."""
    numbered = tree.unflatten(range(tree.num_leaves))
    return [field.name for (field,), _ in jax.tree.leaves_with_path(numbered)]


def _count_auto_devices(ctx: mlir.LoweringRuleContext, mesh: AbstractMesh) -> tuple[int, bool]:
    """Returns the `auto_devices` and the `is_partly_manual` of a `LoweringContext`."""
    context = ctx.module_context.axis_context
    if mesh.empty and isinstance(context, mlir.SPMDAxisContext):
        mesh = context.mesh.abstract_mesh
    if mesh.empty:
        return getattr(context, "num_devices", 1), False
    auto = math.prod(mesh.shape[name] for name in mesh.auto_axes)
    return auto, len(mesh.auto_axes) < len(mesh.axis_names)


def _needs_x64(dtype: DType) -> bool:
    return dtype.itemsize >= 8 and dtype != np.complex64


def _on_each_shard(
    run: Callable[..., list[Array]],
    operand_types: Sequence[ShapedArray],
    result_types: Sequence[ShapedArray],
    *operands: Array,
) -> list[Array]:
    # JAX 0.11 crashes on an empty operand of `shard_map`, so empty operands are not passed in, but
    # created again inside it.
    passed = [None if x.size == 0 else x for x in operands]

    def run_shard(*shards: Array | None) -> list[Array]:
        return run(
            *(
                jnp.zeros(aval.sharding.shard_shape(aval.shape), aval.dtype) if x is None else x
                for x, aval in zip(shards, operand_types, strict=True)
            )
        )

    mesh = layout.mesh_of(operand_types)
    results: list[Array] = jax.shard_map(
        run_shard,
        mesh=mesh,
        in_specs=tuple(aval.sharding.spec for aval in operand_types),
        out_specs=[aval.sharding.spec for aval in result_types],
        axis_names=set(mesh.explicit_axes),
        check_vma=False,
    )(*passed)
    return results


def register_lowering(primitive: Primitive, per_device: Callable[..., list[Array]]) -> None:
    """Lowers to `per_device(context, *operands, op=op, tree=tree)` on each Explicit shard."""

    def lower(platform: str | None, ctx: Any, *operands: object, op: object, tree: Any) -> Any:
        avals, mesh = (*ctx.avals_in, *ctx.avals_out), layout.mesh_of(ctx.avals_in)
        is_symbolic = any(jax.export.is_symbolic_dim(size) for aval in avals for size in aval.shape)
        types = dict(zip(field_names(tree), ctx.avals_in, strict=True))
        context = LoweringContext(platform, types, is_symbolic, *_count_auto_devices(ctx, mesh))
        run = functools.partial(per_device, context, op=op, tree=tree)
        with contextlib.ExitStack() as settings:
            # The call may have been traced inside `jax.enable_x64`, which has ended by now.
            if any(_needs_x64(aval.dtype) for aval in avals):
                settings.enter_context(jax.enable_x64(True))
            if mesh.explicit_axes:
                if is_symbolic:
                    raise ValueError(
                        "Symbolic sizes cannot be combined with Explicit mesh axes. "
                        "Export with static shapes, or without the mesh."
                    )
                settings.enter_context(jax.sharding.use_abstract_mesh(mesh))
                run = functools.partial(_on_each_shard, run, ctx.avals_in, ctx.avals_out)
            return mlir.lower_fun(run)(ctx, *operands)

    for platform in (None, *KERNEL_PLATFORMS):
        mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)
