"""Sharding in types: how operands are aligned, and what that makes of a result."""

from collections.abc import Sequence
from typing import Any

import jax
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import NamedSharding, PartitionSpec

from jax_segops._operations import DType

# For each array axis, the Explicit mesh axes that it is sharded over: None, a name or names.
Spec = tuple[Any, ...]


def spec_of(aval: ShapedArray) -> Spec:
    return tuple(aval.sharding.spec.partitions)


def mesh_axes(entry: Any) -> tuple[str, ...]:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def mesh_of(avals: Sequence[ShapedArray]) -> Any:
    meshes = (aval.sharding.mesh for aval in avals if not aval.sharding.mesh.empty)
    return next(meshes, jax.sharding.get_abstract_mesh())


def common_spec(avals: Sequence[ShapedArray]) -> Spec:
    """Shards each axis as the first operand does, where that leaves no mesh axis used twice."""
    common: list[Any] = [None] * avals[0].ndim
    for aval in avals:
        for axis, entry in enumerate(spec_of(aval)):
            used = {name for other in common for name in mesh_axes(other)}
            if common[axis] is None and used.isdisjoint(mesh_axes(entry)):
                common[axis] = entry
    return tuple(common)


def with_spec(x: Array, spec: Spec, mesh: Any) -> Array:
    aval = jax.typeof(x)
    if spec_of(aval) == spec and not (aval.sharding.spec.reduced or aval.sharding.spec.unreduced):
        return x
    resharded: Array = jax.sharding.reshard(x, NamedSharding(mesh, PartitionSpec(*spec)))
    return resharded


def align(operands: Sequence[Array]) -> list[Array]:
    """Gives operands of one rank one layout, and makes them vary over the same manual axes."""
    avals = [jax.typeof(x) for x in operands]
    common, mesh = common_spec(avals), mesh_of(avals)
    shape = lax.broadcast_shapes(*(aval.shape for aval in avals))
    aligned = []
    for x, aval in zip(operands, avals, strict=True):
        if missing := _varying(avals) - aval.mat.varying:
            x = lax.pcast(x, tuple(missing), to="varying")
        spec = tuple(
            e if n == full else None for e, n, full in zip(common, x.shape, shape, strict=True)
        )
        aligned.append(with_spec(x, spec, mesh))
    return aligned


def gather_all_but_leading(x: Array) -> Array:
    """Row-major order runs from shard to shard only along the leading axis."""
    aval = jax.typeof(x)
    leading = spec_of(aval)[0] if x.size != 0 else None  # JAX cannot ravel empty shards.
    return with_spec(x, (leading,) + (None,) * (x.ndim - 1), aval.sharding.mesh)


def _varying(avals: Sequence[ShapedArray]) -> frozenset[str]:
    return frozenset().union(*(aval.mat.varying for aval in avals))


def result_type(
    operands: Sequence[ShapedArray], shape: tuple[int, ...], dtype: DType, spec: Spec
) -> ShapedArray:
    return ShapedArray(
        shape,
        dtype,
        sharding=NamedSharding(mesh_of(operands), PartitionSpec(*spec)),
        manual_axis_type=operands[0].mat.update(varying=_varying(operands)),
    )
