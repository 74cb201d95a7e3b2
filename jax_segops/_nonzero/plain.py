"""The search in plain JAX, for any platform, with the same results as the kernels."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import DType, counting_to
from jax_segops._core.unstable import max_dim
from jax_segops._nonzero.operation import Hits, Operands, Search

_WORD = 32


def search(op: Search, operands: Operands[Array]) -> Hits[Array]:
    array, fill = operands
    batch, dims = op.batch_shape(array), op.dims(array)
    elements = math.prod(dims)
    with counting_to(max_dim(elements, op.size)) as dtype:
        count, flat = _find(ordering.is_nonzero(array).reshape(*batch, elements), op.size, dtype)
        coordinates: list[Array] = []
        for dim in dims[:0:-1]:
            divisor = jnp.asarray(max_dim(dim, 1), dtype)
            coordinates.insert(0, lax.rem(flat, divisor).astype(fill.dtype))
            flat = lax.div(flat, divisor)
        return pad(op, Hits(count, (flat.astype(fill.dtype), *coordinates)), fill)


def _find(flags: Array, size: int, dtype: DType) -> tuple[Array, Array]:
    """The number of set flags along the last axis, and the positions of the first `size`.

    Prefix sums and scatters are slow, so the flags are first packed into 32-bit words. Those steps
    then run once per word or per result, and never once per flag.
    """
    *batch, length = flags.shape
    axis, num_words = len(batch), max_dim((length + _WORD - 1) // _WORD, 1)
    # XLA's CPU code packs the result of a comparison up to four times as fast as stored booleans.
    flags = flags.astype(np.int32) != 0
    flags = lax.pad(flags, False, [(0, 0, 0)] * axis + [(0, num_words * _WORD - length, 0)])
    bits = flags.reshape(*batch, num_words, _WORD).astype(np.uint32)
    words = (bits << lax.broadcasted_iota(np.uint32, bits.shape, axis + 1)).sum(-1, np.uint32)
    # Use `lax.cumsum`, because an export for several platforms would lower `jnp.cumsum` for the
    # first platform and reuse that for the others.
    ends = lax.cumsum(lax.population_count(words).astype(dtype), axis)
    if size == 0 or 0 in batch:
        return ends[..., -1], jnp.zeros((*batch, size), dtype)

    # `ends` is the running count of hits at the end of each word. So the index of the word that
    # holds hit j is the number of words with `ends <= j`.
    endings = indexing.scatter(lax.scatter_add, jnp.ones_like(ends), ends, axis, size)
    numbers = lax.cumsum(indexing.not_empty(endings, axis), axis)[..., :size]
    word, end = (indexing.gather(x, numbers, axis) for x in (words, ends))
    # `wanted` counts this hit and the later hits in the same word. Search by bisection for the
    # highest bit that has that many set bits at or above it, which is the bit of this hit.
    wanted = (end - lax.broadcasted_iota(dtype, end.shape, axis)).astype(np.uint32)
    bit = jnp.zeros_like(word)
    for step in (16, 8, 4, 2, 1):
        bit += step * (lax.population_count(word >> (bit + step)) >= wanted).astype(np.uint32)
    return ends[..., -1], numbers * _WORD + bit.astype(dtype)


def pad(op: Search, hits: Hits[Array], fill: Array) -> Hits[Array]:
    """Replaces the coordinates past the last hit by `fill`, and caps the count if `op` asks.

    `hits.count` is the total number of hits. The coordinates past that count may hold anything.
    """
    count = (hits.count if op.count_all else jnp.minimum(hits.count, op.size)).astype(fill.dtype)
    places = lax.broadcasted_iota(count.dtype, hits.coordinates[0].shape, count.ndim)
    is_hit = places < count[..., None]
    padded = (jnp.where(is_hit, x, fill[..., d, None]) for d, x in enumerate(hits.coordinates))
    return Hits(count, tuple(padded))
