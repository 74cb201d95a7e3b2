"""The primitive, with its rules for types and batching."""

import jax
import jax.numpy as jnp
from jax import Array

from jax_segops._core import layout
from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.unstable import ShapedArray
from jax_segops._nonzero import lowering, plain
from jax_segops._nonzero.operation import Hits, Operands, Search


def _types(op: Search, operands: Operands[ShapedArray]) -> Hits[ShapedArray]:
    batch, spec = op.batch_shape(operands.array), layout.spec_of(operands.array)[: -op.num_axes]
    count = layout.result_type(operands, batch, operands.fill.dtype, spec)
    coordinates = layout.result_type(operands, (*batch, op.size), count.dtype, (*spec, None))
    return Hits(count, (coordinates,) * op.num_axes)


search_p = NamedPrimitive("sized_nonzero", _types, lowering.search)


def _batch(
    op: Search, operands: Operands[Array], axes: tuple[int | None, int | None]
) -> tuple[Hits[Array], object]:
    (array, fill), (array_axis, fill_axis) = operands, axes
    fills = fill[None] if fill_axis is None else jnp.moveaxis(fill, fill_axis, 0)
    if array_axis is None:  # Only the padding differs, so search once.
        # Any fill will do here. A sum gives one of the right type, even if the batch is empty.
        any_fill = fills.sum(0, fills.dtype)
        hits = search_p.bind(op, Operands(array, any_fill))
        padded = jax.vmap(lambda one: plain.pad(op, hits, one).coordinates)(fills)
        return Hits(hits.count, padded), Hits._make([None, (0,) * op.num_axes])
    array = jnp.moveaxis(array, array_axis, 0)
    aval = jax.typeof(array)
    fills = jnp.broadcast_to(fills, (*op.batch_shape(array), op.num_axes))
    spec = (*layout.spec_of(aval)[: -op.num_axes], None)
    hits = search_p.bind(op, Operands(array, layout.with_spec(fills, spec, layout.mesh_of([aval]))))
    return hits, jax.tree.map(lambda _: 0, hits)


search_p.def_batching(_batch)
