"""Where a primitive is lowered: the platform and the devices, and so which kernels it may use."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AbstractMesh

from jax_segops import _extensions, _ffi
from jax_segops._core import layout
from jax_segops._core.arguments import Implementation
from jax_segops._core.shapes import DType
from jax_segops._core.unstable import ShapedArray


@dataclasses.dataclass(frozen=True)
class Site:
    # None for a platform without kernels.
    platform: str | None
    # By name, and whole, where the arrays beside them are one device's shards.
    operand_types: Mapping[str, ShapedArray]
    is_symbolic: bool
    # Over how many devices the partitioner may still spread the call, in ways unknown to us.
    auto_devices: int
    # Whether other mesh axes are manual or Explicit, where XLA cannot split a custom call.
    is_partly_manual: bool

    def kernels(
        self,
        kernel: str,
        implementation: Implementation,
        *,
        can_split: bool = True,
        shares_operands: bool = False,
        pays: Callable[[], bool] = lambda: True,
        platforms: Collection[str] | None = None,
    ) -> _ffi.Kernels | None:
        """The kernels to call, or None for plain JAX.

        `can_split` says that no layout over Auto axes would gather the kernel's input. For XLA to
        split a call, each entry of its batch needs its own operands, which `shares_operands` rules
        out. `pays` says that the kernel is expected to be faster. A kernel that only some
        `platforms` have is plain JAX on the others, whatever the implementation.
        """
        if self.is_symbolic and implementation == "native":
            raise ValueError(
                'implementation="native" needs static shapes, but a size is symbolic. '
                'Pass implementation="xla".'
            )
        stays_whole = self.is_partly_manual or shares_operands
        may_gather = self.auto_devices > 1 and (stays_whole or not can_split)
        if implementation is None and (self.is_symbolic or may_gather):
            return None
        if platforms is not None and self.platform in _extensions.EXTENSIONS.keys() - platforms:
            return None
        module = _extensions.kernels_for(self.platform, implementation)
        if module is None or kernel not in module.kernels:
            return None
        if implementation is None and not pays():
            return None
        types = list(self.operand_types.values())
        if not layout.mesh_of(types).empty and types[0].size == 0:
            return None  # XLA cannot partition a custom call whose operands are all empty.
        partitionable = self.auto_devices > 1 and not stays_whole
        return _ffi.Kernels(module, partitionable)

    def row_blocks(self, rows: int) -> int:
        """A multiple of the number of shards that Auto axes can cut `rows` into."""
        return math.gcd(rows, self.auto_devices) if isinstance(rows, int) and rows else 1

    def mesh_axes(self, operand: str, axis: int) -> layout.MeshAxes:
        """The Explicit mesh axes over which an axis of an operand is sharded."""
        return layout.mesh_axes(layout.spec_of(self.operand_types[operand])[axis])


def _count_auto_devices(ctx: mlir.LoweringRuleContext, mesh: AbstractMesh) -> tuple[int, bool]:
    """`Site.auto_devices` and `Site.is_partly_manual`."""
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
    # JAX 0.11 crashes on an empty operand of `shard_map`, so those are made anew inside it.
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
    """Lowers to `per_device(site, *operands, op=op, names=names)` on each Explicit shard."""

    def lower(
        platform: str | None, ctx: Any, *operands: object, op: object, names: Sequence[str]
    ) -> Any:
        avals, mesh = (*ctx.avals_in, *ctx.avals_out), layout.mesh_of(ctx.avals_in)
        is_symbolic = any(jax.export.is_symbolic_dim(size) for aval in avals for size in aval.shape)
        types = dict(zip(names, ctx.avals_in, strict=True))
        site = Site(platform, types, is_symbolic, *_count_auto_devices(ctx, mesh))
        run = functools.partial(per_device, site, op=op, names=names)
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

    for platform in (None, *_extensions.EXTENSIONS):
        mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)
