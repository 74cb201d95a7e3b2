"""Sharding in types: how operands are aligned, and what that makes of a result."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import jax
from jax import Array, lax
from jax.core import ShapedArray
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jax_segops._core.shapes import DType, Shape, present

MeshAxes = tuple[str, ...]
# For each array axis, the Explicit mesh axes that it is sharded over.
Spec = tuple[str | MeshAxes | None, ...]
Types = Iterable[ShapedArray | None]
_Operands = TypeVar("_Operands", bound=NamedTuple)


def spec_of(aval: ShapedArray) -> Spec:
    return tuple(aval.sharding.spec.partitions)


def mesh_axes(entry: str | MeshAxes | None) -> MeshAxes:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def mesh_of(avals: Types) -> AbstractMesh:
    meshes = (aval.sharding.mesh for aval in present(avals) if not aval.sharding.mesh.empty)
    return next(meshes, jax.sharding.get_abstract_mesh())  # type: ignore[arg-type]


def common_spec(specs: Iterable[Spec]) -> Spec:
    """Shards each axis as the first of `specs` does, where that leaves no mesh axis used twice."""
    common, *others = map(list, specs)
    for spec in others:
        for axis, entry in enumerate(spec):
            used = {name for other in common for name in mesh_axes(other)}
            if common[axis] is None and used.isdisjoint(mesh_axes(entry)):
                common[axis] = entry
    return tuple(common)


def with_spec(x: Array, spec: Spec, mesh: AbstractMesh | None = None) -> Array:
    aval = jax.typeof(x)
    if spec_of(aval) == spec and not (aval.sharding.spec.reduced or aval.sharding.spec.unreduced):
        return x
    sharding = NamedSharding(mesh or aval.sharding.mesh, PartitionSpec(*spec))
    resharded: Array = jax.sharding.reshard(x, sharding)
    return resharded


def align(operands: _Operands) -> _Operands:
    """Gives operands of one rank one layout, and makes them vary over the same manual axes."""
    avals = [jax.typeof(x) for x in present(operands)]
    common, mesh = common_spec(map(spec_of, avals)), mesh_of(avals)
    shape = lax.broadcast_shapes(*(aval.shape for aval in avals))

    def align_one(x: Array) -> Array:
        if missing := _varying(avals) - jax.typeof(x).manual_axis_type.varying:
            x = lax.pcast(x, tuple(missing), to="varying")
        sizes = zip(common, x.shape, shape, strict=True)
        return with_spec(x, tuple(entry if n == full else None for entry, n, full in sizes), mesh)

    aligned: _Operands = jax.tree.map(align_one, operands)
    return aligned


def gather_all_but_leading(x: Array) -> Array:
    """Row-major order runs from shard to shard only along the leading axis."""
    leading = spec_of(jax.typeof(x))[0] if x.size != 0 else None  # JAX cannot ravel empty shards.
    return with_spec(x, (leading,) + (None,) * (x.ndim - 1))


def _varying(avals: Types) -> frozenset[str]:
    return frozenset().union(*(aval.manual_axis_type.varying for aval in present(avals)))


def result_type(operands: Types, shape: Shape, dtype: DType, spec: Spec) -> ShapedArray:
    avals = present(operands)
    return ShapedArray(
        shape,
        dtype,
        sharding=NamedSharding(mesh_of(avals), PartitionSpec(*spec)),
        manual_axis_type=avals[0].manual_axis_type.update(varying=_varying(avals)),
    )
