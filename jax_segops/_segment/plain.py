"""The reduction in plain JAX, for any platform, with the same results as the kernels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import broadcast_along
from jax_segops._segment.operation import Operands, Reduction, Route, Winners


def reduce(op: Reduction, operands: Operands[Array], *, pack_keys: bool) -> Winners[Array]:
    """`pack_keys` asks for one scatter of 64-bit keys where values fit, and not two of 32 bits."""
    if 0 in operands.shape(op) or 0 in operands.result_shape(op):
        indices = jnp.full(operands.result_shape(op), operands.rows(op), op.index_dtype)
    else:
        indices = _find_winners(op, operands, pack_keys).astype(op.index_dtype)
    return with_values(op, operands, indices)


def with_values(op: Reduction, operands: Operands[Array], indices: Array) -> Winners[Array]:
    """The winners at `indices`, with their values if `op` asks for them."""
    if not op.with_values:
        return Winners(indices, None)
    data, worst = operands.data, ordering.worst_bits(operands.data.dtype, op.smallest)
    bits = indexing.gather_or_fill(ordering.to_bits(data), indices, op.axis, worst)
    return Winners(indices, ordering.from_bits(bits, data.dtype))


def _find_winners(op: Reduction, operands: Operands[Array], pack_keys: bool) -> Array:
    data, ids, mask = operands.data, operands.ids, operands.mask
    if op.skip_nan and ordering.is_float(data.dtype):
        mask = ~ordering.is_nan(data) if mask is None else mask & ~ordering.is_nan(data)
    if op.clip_ids:
        ids = jnp.clip(ids, 0, op.num_segments - 1).astype(np.int32)
    elif ids.dtype != np.int32:  # Clamped before they are narrowed, so that none wraps into range.
        ids = jnp.clip(ids, -1, op.num_segments).astype(np.int32)
    shape, scores = operands.shape(op), ordering.score(data, op.smallest)
    inverted_rows = ~lax.broadcasted_iota(np.uint32, shape, op.axis)

    def best(keys: Array) -> Array:
        keys = jnp.broadcast_to(keys if mask is None else jnp.where(mask, keys, 0), shape)
        return indexing.scatter(lax.scatter_max, keys, ids, op.axis, op.num_segments)

    if scores.dtype == np.uint64 or not pack_keys:
        # The barrier makes XLA score the data again, which is cheaper than keeping the scores.
        top, data = lax.optimization_barrier((best(scores), data))
        is_top = ordering.score(data, op.smallest) == indexing.gather(top, ids, op.axis)
        winners = best(jnp.where(is_top, inverted_rows, 0))
    else:
        with jax.enable_x64(True):
            keys = scores.astype(np.uint64) << 32 | inverted_rows.astype(np.uint64)
            winners = best(keys).astype(np.uint32)
    return jnp.minimum(~winners, jnp.asarray(operands.rows(op), np.uint32))


def put_winners(op: Reduction, route: Route[Array]) -> Array:
    """Gives each winner its segment's `x`. Each row looks its segment up, which beats a scatter."""
    shape = broadcast_along(op.axis, route.ids.shape[op.axis], route)
    if route.x.size == 0 or 0 in shape:
        return jnp.zeros(shape, route.x.dtype)
    # A dropped row won nowhere, so it may look at any segment.
    ids = jnp.clip(route.ids, 0, op.num_segments - 1)
    winners, updates = (indexing.gather(x, ids, op.axis) for x in (route.indices, route.x))
    won = winners == lax.broadcasted_iota(winners.dtype, shape, op.axis)
    return jnp.where(won, updates, jnp.zeros((), updates.dtype))
