"""The reduction in plain JAX, for any platform, with the same results as the kernels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._extremum import small_float64
from jax_segops._extremum.operation import Reduction, Winners
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands


def reduce(op: Reduction, operands: Operands[Array], *, pack_keys: bool, is_small: bool) -> Winners:
    """Finds the winners that `op` asks for.

    With `pack_keys`, values of up to 32 bits are packed with their rows into 64-bit keys, so that
    one scatter does the work of two.

    `is_small` avoids `_find_values` for floats. That function contains a conditional, which costs
    more than it saves on a small problem.
    """
    if operands.weights is not None:
        operands = membership.with_rows_built(operands)
    shape = operands.shape_with(operands.num_segments)
    if 0 in operands.shape or 0 in shape or operands.data.size == 0:
        return winners_at(op, operands, jnp.full(shape, operands.rows, op.index_dtype))
    dtype = operands.data.dtype
    if not op.with_indices and is_small and dtype == np.float64:
        bits = small_float64.find_bits(op, operands, empty_bits(op, operands))
        return {"values": ordering.from_bits(bits, dtype)}
    has_usual_dtype = ordering.widen(operands.data).dtype == dtype
    if not op.with_indices and has_usual_dtype and not (is_small and ordering.is_float(dtype)):
        return {"values": _find_values(op, operands, pack_keys)}
    return winners_at(op, operands, find_indices(op, operands, pack_keys))


def winners_at(op: Reduction, operands: Operands[Array], indices: Array) -> Winners:
    """What `op` asks for, given the winners' `indices`."""
    bits, sources = ordering.to_bits(operands.data), membership.sources(operands, indices)
    bits = indexing.gather_or_fill(bits, sources, operands.axis, empty_bits(op, operands))
    return op.wanted(indices, ordering.from_bits(bits, operands.data.dtype))


def empty_bits(op: Reduction, operands: Operands[Array]) -> Array:
    if operands.fill is not None:
        return ordering.to_bits(operands.fill)
    return jnp.asarray(ordering.worst_bits(operands.data.dtype, op.smallest))


def find_indices(op: Reduction, operands: Operands[Array], pack_keys: bool) -> Array:
    ids = membership.segment_ids(operands)
    data, mask = membership.rows_and_mask(operands, skip_nan=op.skip_nan)
    shape, scores = operands.shape, ordering.score(data, op.smallest)
    inverted_rows = ~lax.broadcasted_iota(np.uint32, shape, operands.axis)

    def best(keys: Array) -> Array:
        """Each segment's highest unsigned key, or 0 where none takes part."""
        keys = jnp.broadcast_to(keys if mask is None else jnp.where(mask, keys, 0), shape)
        return indexing.scatter(lax.scatter_max, keys, ids, operands.axis, operands.num_segments)

    if scores.dtype == np.uint64 or not pack_keys:
        # The barrier makes XLA score the data again, which is cheaper than keeping the scores.
        top, data = lax.optimization_barrier((best(scores), data))
        is_top = ordering.score(data, op.smallest) == indexing.gather(top, ids, operands.axis)
        winners = best(jnp.where(is_top, inverted_rows, 0))
    else:
        with jax.enable_x64(True):
            keys = scores.astype(np.uint64) << 32 | inverted_rows.astype(np.uint64)
            winners = best(keys).astype(np.uint32)
    return jnp.minimum(~winners, jnp.asarray(operands.rows, np.uint32)).astype(op.index_dtype)


def _find_values(op: Reduction, operands: Operands[Array], pack_keys: bool) -> Array:
    """Finds the values with one scatter, and redoes them exactly if their bits may be wrong."""
    ids = membership.segment_ids(operands)
    data, mask = membership.rows_and_mask(operands, skip_nan=op.skip_nan)
    worst = ordering.worst_bits(data.dtype, op.smallest).view(data.dtype)
    if mask is not None and lax.broadcast_shapes(mask.shape, ids.shape) == ids.shape:
        ids, mask = jnp.where(mask, ids, -1), None
    candidates = data if mask is None else jnp.where(mask, data, worst)
    combine = lax.scatter_min if op.smallest else lax.scatter_max
    found = indexing.scatter(combine, candidates, ids, operands.axis, operands.num_segments, worst)
    values = found
    if operands.fill is not None:
        takes_part = jnp.ones_like(ids, bool) if mask is None else mask
        is_used = indexing.scatter(
            lax.scatter_max, takes_part, ids, operands.axis, operands.num_segments, False
        )
        values = ordering.select_exactly(is_used, found, operands.fill)
    if not ordering.is_float(data.dtype):
        return values

    # XLA's maximum may return any NaN or either zero, and may flush subnormals. So first check
    # whether any result is a NaN, a zero or a subnormal, which is rare. Only then check for data
    # that could have made it wrong, which is rarer still.
    def exact_values() -> Array:
        winners = winners_at(op, operands, find_indices(op, operands, pack_keys))
        return ordering.to_bits(winners["values"])

    def if_data_is_awkward() -> Array:
        is_awkward = ordering.is_nan_or_tiny(operands.data) & (ordering.to_bits(operands.data) != 0)
        return lax.cond(is_awkward.any(), exact_values, lambda: bits)  # type: ignore[no-any-return]

    bits = ordering.to_bits(values)
    is_doubtful = ordering.is_nan_or_tiny(found).any()
    if not op.skip_nan:  # If XLA shards the rows, its merge of their results may lose a NaN.
        is_doubtful |= ordering.is_nan(operands.data).any()
    return ordering.from_bits(lax.cond(is_doubtful, if_data_is_awkward, lambda: bits), data.dtype)
