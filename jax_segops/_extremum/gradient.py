"""Moves tangents from the winners to their segments, and cotangents back, in plain JAX."""

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.shapes import broadcast_along
from jax_segops._extremum.operation import DerivativeOp, DerivativeOperands
from jax_segops._grouping import membership


def take_winners(op: DerivativeOp, operands: DerivativeOperands[Array]) -> Array:
    rows = membership.sources(operands.take, operands.indices, op.axis)
    return indexing.gather_or_fill(operands.x, rows, op.axis)


def put_winners(op: DerivativeOp, operands: DerivativeOperands[Array]) -> Array:
    shape = broadcast_along(op.axis, op.data_rows, operands)
    if operands.x.size == 0 or 0 in shape:
        return jnp.zeros(shape, operands.x.dtype)
    if operands.ids is None or operands.take is not None:
        rows = membership.sources(operands.take, operands.indices, op.axis)
        summed = indexing.scatter(lax.scatter_add, operands.x, rows, op.axis, op.data_rows)
        return jnp.broadcast_to(summed, shape)
    # Each row looks up the winner of its segment, which is faster than a scatter. A dropped row is
    # no segment's winner, so clipping its id to any segment is harmless.
    ids = jnp.clip(operands.ids, 0, operands.x.shape[op.axis] - 1)
    winners, updates = (indexing.gather(x, ids, op.axis) for x in (operands.indices, operands.x))
    won = winners == lax.broadcasted_iota(winners.dtype, shape, op.axis)
    return jnp.where(won, updates, jnp.zeros((), updates.dtype))
