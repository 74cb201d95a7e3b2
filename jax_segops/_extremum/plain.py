"""The reduction in plain JAX, for any platform, with the same results as the kernels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._extremum.plan import Reduction, ReductionPlan, Winners
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands

# The scores of zero and of the winning infinity (+inf for a maximum), which only NaNs beat. The
# score of zero is also the mask of the sign bit.
_ZERO = np.uint64(1 << 63)
_INFINITY = _ZERO + np.array(np.inf).view(np.uint64)


def reduce(plan: ReductionPlan, op: Reduction, operands: Operands[Array]) -> Winners:
    if operands.weights is not None:
        operands = membership.with_rows_built(operands)
    shape = operands.shape_with(operands.num_segments)
    if 0 in operands.shape or 0 in shape or operands.data.size == 0:
        return winners_at(op, operands, jnp.full(shape, operands.rows, op.index_dtype))
    if plan.scatters == "float64 keys":
        return {"values": ordering.from_bits(_find_float64_bits(op, operands), operands.data.dtype)}
    if plan.scatters == "values":
        return {"values": _find_values(op, operands, plan.packs_keys)}
    return winners_at(op, operands, find_indices(op, operands, plan.packs_keys))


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


def _find_float64_bits(op: Reduction, operands: Operands[Array]) -> Array:
    """The exact best float64 of each segment, in one scatter and no branch.

    A float64 and its row number do not fit in one 64-bit key, and the usual two scatters are
    several times slower in a compiled loop. But values that tie have the same bits, except for
    zeros and NaNs, so only those two need their row in the key. The many bit patterns of NaN, which
    scores do not use, leave room for that. From low to high, the ranges of keys mean: an empty
    segment, a value worse than zero, a zero (one key per row), a value better than zero, and a NaN
    (one key per row).
    """
    data, mask = membership.rows_and_mask(operands, skip_nan=op.skip_nan)
    scores, rows = ordering.score(data, op.smallest), np.uint64(operands.rows)
    zeros_end, nans_end = _ZERO + rows, _INFINITY + rows + rows

    row = lax.broadcasted_iota(np.uint64, data.shape, operands.axis)
    keys = jnp.where(scores > _ZERO, scores + rows, scores)
    keys = jnp.where(scores == _ZERO, zeros_end - row, keys)
    keys = jnp.where(scores > _INFINITY, nans_end - row, keys)
    keys = jnp.broadcast_to(keys if mask is None else jnp.where(mask, keys, 0), operands.shape)
    ids = membership.segment_ids(operands)
    found = indexing.scatter(lax.scatter_max, keys, ids, operands.axis, operands.num_segments)

    is_nan = found > nans_end - rows
    names_a_row = is_nan | (zeros_end - found < rows)
    winners = (jnp.where(is_nan, nans_end, zeros_end) - found).astype(np.int32)
    looked_up = indexing.gather(ordering.to_bits(data), winners, operands.axis)
    decoded = jnp.where(found < _ZERO, _ZERO - found | _ZERO, found - rows - _ZERO)
    decoded = decoded ^ _ZERO if op.smallest else decoded
    return jnp.where(
        found == 0, empty_bits(op, operands), jnp.where(names_a_row, looked_up, decoded)
    )
