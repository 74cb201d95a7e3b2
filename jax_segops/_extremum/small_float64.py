"""The exact best float64 of each segment of a small problem, in one scatter and no branch.

A float64 and its row number do not fit in one 64-bit key, and the usual two scatters are several
times slower in a compiled loop. But values that tie have the same bits, except for zeros and NaNs,
so only those two need their row in the key. The many bit patterns of NaN, which scores do not use,
leave room for that. From low to high, the ranges of keys mean: an empty segment, a value worse than
zero, a zero (one key per row), a value better than zero, and a NaN (one key per row).
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._extremum.operation import Reduction
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands

# The scores of zero and of the winning infinity (+inf for a maximum), which only NaNs beat. The
# score of zero is also the mask of the sign bit.
_ZERO = np.uint64(1 << 63)
_INFINITY = _ZERO + np.array(np.inf).view(np.uint64)


def find_bits(op: Reduction, operands: Operands[Array], empty: Array) -> Array:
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
    return jnp.where(found == 0, empty, jnp.where(names_a_row, looked_up, decoded))
