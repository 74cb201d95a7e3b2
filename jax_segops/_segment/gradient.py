"""Moves tangents from the winners to their segments, and cotangents back, in plain JAX."""

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.shapes import broadcast_along
from jax_segops._segment import membership
from jax_segops._segment.operation import Route, Routing


def take_winners(op: Routing, route: Route[Array]) -> Array:
    rows = membership.sources(route.take, route.indices, op.axis)
    return indexing.gather_or_fill(route.x, rows, op.axis)


def put_winners(op: Routing, route: Route[Array]) -> Array:
    shape = broadcast_along(op.axis, op.data_rows, route)
    if route.x.size == 0 or 0 in shape:
        return jnp.zeros(shape, route.x.dtype)
    if route.ids is None or route.take is not None:
        rows = membership.sources(route.take, route.indices, op.axis)
        summed = indexing.scatter(lax.scatter_add, route.x, rows, op.axis, op.data_rows)
        return jnp.broadcast_to(summed, shape)
    # Each row looks its segment up, which beats a scatter. A dropped row won nowhere, so it may
    # look at any segment.
    ids = jnp.clip(route.ids, 0, route.x.shape[op.axis] - 1)
    winners, updates = (indexing.gather(x, ids, op.axis) for x in (route.indices, route.x))
    won = winners == lax.broadcasted_iota(winners.dtype, shape, op.axis)
    return jnp.where(won, updates, jnp.zeros((), updates.dtype))
