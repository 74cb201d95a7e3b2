"""The search in plain JAX, for any platform, with the same results as the kernels."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import counting_to
from jax_segops._nonzero.operation import Hits, Operands, Search


def search(op: Search, operands: Operands[Array]) -> Hits[Array]:
    array, fill = operands
    batch, dims = op.batch_shape(array), op.dims(array)
    elements, axis = math.prod(dims), len(batch)
    with counting_to(jax.core.max_dim(elements, op.size)) as dtype:
        flags = indexing.not_empty(ordering.is_nonzero(array).reshape(*batch, elements), axis)
        count = flags.sum(-1, dtype)
        flat = jnp.zeros((*batch, op.size), dtype)
        if flags.size != 0 and flat.size != 0:
            # In an export, all platforms would share the first one's lowering of `jnp.cumsum`.
            places = jnp.where(flags, lax.cumsum(flags.astype(dtype), axis) - 1, op.size)
            positions = lax.broadcasted_iota(dtype, flags.shape, axis)
            flat = indexing.scatter(lax.scatter_max, positions, places, axis, op.size)
        coordinates: list[Array] = []
        for dim in dims[:0:-1]:
            divisor = jnp.asarray(jax.core.max_dim(dim, 1), dtype)
            coordinates.insert(0, lax.rem(flat, divisor).astype(fill.dtype))
            flat = lax.div(flat, divisor)
        return pad(op, Hits(count, (flat.astype(fill.dtype), *coordinates)), fill)


def pad(op: Search, hits: Hits[Array], fill: Array) -> Hits[Array]:
    """The results of `op`, from the whole count and from coordinates that are right up to it."""
    count = (hits.count if op.count_all else jnp.minimum(hits.count, op.size)).astype(fill.dtype)
    places = lax.broadcasted_iota(count.dtype, hits.coordinates[0].shape, count.ndim)
    is_hit = places < count[..., None]
    padded = (jnp.where(is_hit, x, fill[..., d, None]) for d, x in enumerate(hits.coordinates))
    return Hits(count, tuple(padded))
