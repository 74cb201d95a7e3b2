"""Chooses how a primitive runs, once the platform and the devices are known."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import mlir

from jax_segops import _extensions, _ffi, _layout, _sharding, _xla
from jax_segops._operations import DType, Implementation, Reduction, Search, broadcast_shape


@dataclasses.dataclass(frozen=True)
class Site:
    """Where a call is lowered. `platform` is None for those without kernels."""

    platform: str | None
    operands: Sequence[ShapedArray]
    is_symbolic: bool
    # Over how many devices the partitioner may still spread the call, in ways unknown to us.
    auto_devices: int
    # Whether other mesh axes are manual or Explicit, where XLA cannot split a custom call.
    is_partly_manual: bool

    def kernels(self, implementation: Implementation, can_split: bool) -> _ffi.Kernels | None:
        """`can_split` says that no layout over Auto axes would gather the kernel's input."""
        if self.is_symbolic and implementation == "native":
            raise ValueError(
                'implementation="native" needs static shapes, but a size is symbolic. '
                'Pass implementation="xla".'
            )
        may_gather = self.auto_devices > 1 and (self.is_partly_manual or not can_split)
        if implementation is None and (self.is_symbolic or may_gather):
            return None
        module = _extensions.kernels_for(self.platform, implementation)
        if not _layout.mesh_of(self.operands).empty and self.operands[0].size == 0:
            return None  # XLA cannot partition a custom call whose operands are all empty.
        partitionable = self.auto_devices > 1 and not self.is_partly_manual
        return None if module is None else _ffi.Kernels(module, partitionable)

    def row_blocks(self, rows: int) -> int:
        """A multiple of the number of shards that Auto axes can cut `rows` into."""
        return math.gcd(rows, self.auto_devices) if isinstance(rows, int) and rows else 1

    def mesh_axes(self, operand: int, axis: int) -> tuple[str, ...]:
        return _layout.mesh_axes(_layout.spec_of(self.operands[operand])[axis])


def segment_reduce(site: Site, *operands: Array, op: Reduction) -> list[Array]:
    shape = broadcast_shape(operands)
    blocks = site.row_blocks(shape[op.axis])
    # Each block has a result of its own, which must not outgrow the input.
    blocks_pay = blocks == 1 or (
        not site.is_symbolic and blocks * op.num_segments <= shape[op.axis]
    )
    has_features = math.prod(shape[op.axis + 1 :]) != 1
    kernels = site.kernels(op.implementation, can_split=blocks_pay and not has_features)
    # A CPU scatters wide rows faster in 32 bits, and a TPU has no 64-bit integers of its own.
    pack_keys = site.platform == "cuda" or (site.platform == "cpu" and not has_features)
    local: _sharding.Local = functools.partial(_xla.segment_reduce, pack_keys=pack_keys)
    if kernels is not None:
        blocks = blocks if blocks_pay and kernels.partitionable else 1
        local = functools.partial(_sharding.reduce_blocks, kernels.segment_reduce, blocks)
    return _sharding.reduce_shards(local, site.mesh_axes(0, op.axis), op, *operands)


def take_winners(site: Site, x: Array, indices: Array, ids: Array, *, op: Reduction) -> list[Array]:
    return [_sharding.take_from_shards(site.mesh_axes(0, op.axis), op.axis, x, indices)]


def put_winners(site: Site, x: Array, indices: Array, ids: Array, *, op: Reduction) -> list[Array]:
    return [_sharding.put_into_shards(site.mesh_axes(2, op.axis), op.axis, x, indices, ids)]


def nonzero(site: Site, array: Array, fill: Array, *, op: Search) -> list[Array]:
    kernels = site.kernels(op.implementation, can_split=True)
    local = functools.partial(
        _sharding.search_blocks,
        _xla.nonzero if kernels is None else kernels.nonzero,
        site.row_blocks(op.dims(array)[0]),
    )
    return _sharding.search_shards(local, site.mesh_axes(0, -op.num_axes), op, array, fill)


def _count_auto_devices(ctx: mlir.LoweringRuleContext, mesh: Any) -> tuple[int, bool]:
    context = ctx.module_context.axis_context
    if mesh.empty and isinstance(context, mlir.SPMDAxisContext):
        mesh = context.mesh
    if mesh.empty:
        return getattr(context, "num_devices", 1), False
    auto = math.prod(mesh.shape[name] for name in mesh.auto_axes)
    return auto, len(mesh.auto_axes) < len(mesh.axis_names)


def _needs_x64(dtype: DType) -> bool:
    return dtype.itemsize >= 8 and dtype != np.complex64


def _on_each_shard(
    run: Callable[..., list[Array]], ctx: Any, mesh: Any, *operands: Array
) -> list[Array]:
    # JAX 0.11 crashes on an empty operand of `shard_map`, so those are made anew inside it.
    passed = [None if x.size == 0 else x for x in operands]

    def run_shard(*shards: Array | None) -> list[Array]:
        return run(
            *(
                jnp.zeros(aval.sharding.shard_shape(aval.shape), aval.dtype) if x is None else x
                for x, aval in zip(shards, ctx.avals_in, strict=True)
            )
        )

    results: list[Array] = jax.shard_map(
        run_shard,
        mesh=mesh,
        in_specs=tuple(aval.sharding.spec for aval in ctx.avals_in),
        out_specs=[aval.sharding.spec for aval in ctx.avals_out],
        axis_names=set(mesh.explicit_axes),
        check_vma=False,
    )(*passed)
    return results


def register(primitive: Primitive, per_device: Callable[..., list[Array]]) -> None:
    """Lowers `primitive` to `per_device(site, *operands, op=op)` on each Explicit shard."""

    def lower(platform: str | None, ctx: Any, *operands: Any, op: Any) -> Any:
        avals, mesh = (*ctx.avals_in, *ctx.avals_out), _layout.mesh_of(ctx.avals_in)
        is_symbolic = any(jax.export.is_symbolic_dim(size) for aval in avals for size in aval.shape)
        site = Site(platform, ctx.avals_in, is_symbolic, *_count_auto_devices(ctx, mesh))
        run: Callable[..., list[Array]] = functools.partial(per_device, site, op=op)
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
                run = functools.partial(_on_each_shard, run, ctx, mesh)
            return mlir.lower_fun(run)(ctx, *operands)

    for platform in (None, *_extensions.EXTENSIONS):
        mlir.register_lowering(primitive, functools.partial(lower, platform), platform=platform)
