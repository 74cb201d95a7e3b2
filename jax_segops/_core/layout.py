"""Gives operands matching sharding types, and derives the sharding type of a result."""

from collections.abc import Collection, Iterable, Mapping

import jax
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jax_segops._core.shapes import DType, Shape, ShapedArray, broadcast_along, present, splice

MeshAxes = tuple[str, ...]
# For each array axis, the Explicit mesh axes that it is sharded over.
Spec = tuple[str | MeshAxes | None, ...]
Types = Iterable[ShapedArray | None]


def spec_of(aval: ShapedArray) -> Spec:
    return tuple(aval.sharding.spec.partitions)


def mesh_axes(entry: str | MeshAxes | None) -> MeshAxes:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def mesh_of(avals: Types) -> AbstractMesh:
    meshes = (aval.sharding.mesh for aval in present(avals) if not aval.sharding.mesh.empty)
    return next(meshes, jax.sharding.get_abstract_mesh())


def common_spec(specs: Iterable[Spec]) -> Spec:
    """Merges `specs`, so that each axis is sharded as in the first spec that shards it.

    An entry is skipped if it would use one mesh axis twice.
    """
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


def explicit_sharding(like: Array, spec: Spec) -> NamedSharding | None:
    """An `out_sharding` on the mesh of `like`, if that has Explicit axes."""
    mesh = jax.typeof(like).sharding.mesh
    return NamedSharding(mesh, PartitionSpec(*spec)) if mesh.explicit_axes else None


def align(arrays: Mapping[str, Array], axis: int, whole: Collection[str]) -> dict[str, Array]:
    """Reshards arrays of equal rank alike, and makes them vary over the same manual axes.

    The arrays named in `whole` end up unsharded along `axis`.
    """
    avals = {name: jax.typeof(x) for name, x in arrays.items()}

    def allowed(name: str, spec: Spec) -> Spec:
        return splice(spec, axis, None) if name in whole else spec

    common = common_spec(allowed(name, spec_of(aval)) for name, aval in avals.items())
    shape, mesh = broadcast_along(axis, 1, avals.values()), mesh_of(avals.values())

    def align_one(name: str, x: Array) -> Array:
        if missing := _varying(avals.values()) - avals[name].manual_axis_type.varying:
            x = lax.pcast(x, tuple(missing), to="varying")
        spec = (e if d == axis or x.shape[d] == shape[d] else None for d, e in enumerate(common))
        return with_spec(x, allowed(name, tuple(spec)), mesh)

    return {name: align_one(name, x) for name, x in arrays.items()}


def gather_all_but_leading(x: Array) -> Array:
    """Unshards all axes but the first, so that each shard is contiguous in row-major order."""
    leading = spec_of(jax.typeof(x))[0] if x.size != 0 else None  # JAX cannot ravel empty shards.
    return with_spec(x, (leading,) + (None,) * (x.ndim - 1))


def flattened(x: Array) -> Array:
    """Like `ravel`, for an array with any sharding."""
    return gather_all_but_leading(x[None] if x.ndim == 0 else x).ravel()


def in_row_major_order(x: Array) -> Array:
    ordered: Array = with_layout_constraint(x, Layout(tuple(range(x.ndim))))
    return ordered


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
