"""The exact best float of each segment of a small problem, in one scatter and no branch.

Equal scores have equal bits, except for zeros and NaNs. So only those need their row in the key,
and it fits a band of scores that the unused codes of NaNs make room for. From low to high, keys
stand for: nothing, worse than zero, a zero by row, better than zero, a NaN by row.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._segment import membership
from jax_segops._segment.operation import Operands, Reduction


def find_bits(op: Reduction, operands: Operands[Array], empty: Array, pack_keys: bool) -> Array:
    """`pack_keys` allows 64-bit keys for narrower values."""
    ids, (data, mask) = membership.segment_ids(op, operands), membership.rows_and_mask(op, operands)
    bits, scores, rows = (
        ordering.to_bits(data),
        ordering.score(data, op.smallest),
        operands.rows(op),
    )
    key = scores.dtype.type
    zero, infinity = ordering.scores_of_zero_and_infinity(data.dtype)
    assert infinity + 2 * rows <= np.iinfo(key).max
    zeros_end, nans_end = key(zero + rows), key(infinity + 2 * rows)

    row = lax.broadcasted_iota(key, data.shape, op.axis)
    keys = jnp.where(scores > key(zero), scores + key(rows), scores)
    keys = jnp.where(scores == key(zero), zeros_end - row, keys)
    keys = jnp.where(scores > key(infinity), nans_end - row, keys)

    best = functools.partial(membership.highest_keys, op, operands, ids, mask)

    # Carrying the bits along costs per element, and looking them up costs per result.
    if pack_keys and key is np.uint32 and math.prod(operands.result_shape(op)) > data.size:
        with jax.enable_x64(True):
            found = best(keys.astype(np.uint64) << 32 | bits.astype(np.uint64))
            return jnp.where(found == 0, empty, found.astype(bits.dtype))

    found = best(keys)
    is_nan = found > nans_end - key(rows)
    names_a_row = is_nan | (zeros_end - found < key(rows))
    winners = (jnp.where(is_nan, nans_end, zeros_end) - found).astype(np.int32)
    scores = jnp.where(found > key(zero), found - key(rows), found)
    decoded = ordering.bits_of_score(scores, data.dtype, op.smallest)
    exact = jnp.where(names_a_row, indexing.gather(bits, winners, op.axis), decoded)
    return jnp.where(found == 0, empty, exact)
