"""Scatters in plain JAX that add floats accurately, however many terms meet in one place.

Each adds up `terms` by their int32 `ids`, which are dropped unless they are below `size`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.shapes import MAX_INT32, DType, counting_to, splice

# Added in a row, this many float32 terms lose at most 6e-5 of the sum of their magnitudes.
_MAX_TERMS_IN_A_ROW = 1024
# Terms are dealt at random, so a row's mean share must stay well below that limit.
_TERMS_PER_SPARE_ROW = 512
# In fixed point, a term loses the bits below the unit. With 2**n terms in one int64, the losses
# come to at most 2**(2 * n - 62) of the largest term, which is 6e-5 for this many.
_MAX_TERMS_IN_ONE_WORD = 2**24
# Infinities of both signs are counted in one word, the negative ones in its upper half.
_NEGATIVE_INFINITY = 2**32


def needs_care(dtype: DType, terms: int) -> bool:
    """Whether a plain scatter could lose accuracy, if up to this many terms meet in one place."""
    is_long = not isinstance(terms, int) or terms > _MAX_TERMS_IN_A_ROW
    return is_long and dtype in (np.float32, np.complex64)


def in_float64(terms: Array, ids: Array, axis: int, size: int) -> Array:
    with jax.enable_x64(True):
        doubled = terms.astype(np.complex128 if jnp.iscomplexobj(terms) else np.float64)
        return indexing.scatter(lax.scatter_add, doubled, ids, axis, size).astype(terms.dtype)


def with_spare_rows(terms: Array, ids: Array, axis: int, size: int, most: int = MAX_INT32) -> Array:
    """Adds floats as they are, and deals those of a long segment among spare rows of the table.

    Each addition to a large float32 sum rounds away part of its term, so a long segment must not be
    added up in one row. Its spare rows are added up afterwards. Only the ids change, so XLA can
    still fuse the terms' source into the scatter.

    `most` bounds the number of terms, which ends the recursion if that number is symbolic.
    """
    rows = ids.shape[axis]
    most = rows if isinstance(rows, int) else most
    if not needs_care(terms.dtype, most):
        return indexing.scatter(lax.scatter_add, terms, ids, axis, size)

    # If the ids are constants, XLA would take seconds to count them while it compiles.
    ids = lax.optimization_barrier(ids)
    spares = rows // _TERMS_PER_SPARE_ROW + 1
    counts = indexing.not_empty(
        indexing.scatter(lax.scatter_add, jnp.ones_like(ids), ids, axis, size), axis
    )
    own_spares = counts // _TERMS_PER_SPARE_ROW
    first_spare = lax.cumsum(own_spares, axis) - own_spares
    choices = indexing.gather(own_spares, ids, axis).astype(np.uint32) + 1
    choice = (_scrambled_rows(ids.ndim, axis, rows) % choices).astype(np.int32)
    spare = indexing.gather(first_spare, ids, axis) + choice - 1
    with counting_to(size + spares) as index_type:
        places = jnp.where(choice == 0, ids.astype(index_type), spare.astype(index_type) + size)
        places = jnp.where(indexing.is_in_range(ids, size), places, -1)
        table = indexing.scatter(lax.scatter_add, terms, places, axis, size + spares)
        sums, parts = lax.split(table, (size, spares), axis)

    # Each segment marks its first spare row, and the following ones inherit the mark. Spare rows
    # that no segment needed hold zeros, so it does not matter where they go.
    segments = lax.broadcasted_iota(np.int32, counts.shape, axis)
    marked = jnp.where(own_spares > 0, first_spare, -1)
    owners = lax.cummax(indexing.scatter(lax.scatter_max, segments, marked, axis, spares), axis)
    most = most // _TERMS_PER_SPARE_ROW + 1
    if needs_care(terms.dtype, most):
        # One segment may have too many spare rows too, so first add them up in the first of them.
        parts = with_spare_rows(
            parts, indexing.gather(first_spare, owners, axis), axis, spares, most
        )
    return indexing.scatter_into(sums, lax.scatter_add, parts, owners, axis)


def _scrambled_rows(rank: int, axis: int, rows: int) -> Array:
    """A hash of each row's number. The number itself would deal periodic ids unevenly."""
    bits = lax.broadcasted_iota(np.uint32, splice((1,) * rank, axis, rows), axis)
    for _ in range(2):
        bits *= np.uint32(2654435761)  # A prime near 2**32 divided by the golden ratio.
        bits ^= bits >> 15
    return bits


def words_needed(dtype: DType, terms: int) -> int:
    """How many int64s each result takes, if up to this many terms meet in it."""
    is_short = isinstance(terms, int) and terms <= _MAX_TERMS_IN_ONE_WORD
    return 1 if is_short and dtype.itemsize <= 4 else 2


def in_fixed_point(terms: Array, ids: Array, axis: int, size: int, copies: int = 1) -> Array:
    """Gives the same bits for any order of the terms, and any number of `copies` of a table.

    A GPU's scatter adds with atomics, in no fixed order. That changes a float sum but not an
    integer one. So one scatter finds the largest term of each result, and a second adds up the
    terms as integers, in a unit that the largest sets. Floats are taken apart and put together as
    bits, because XLA's float operations may flush subnormals to zero.
    """
    if jnp.iscomplexobj(terms):
        return lax.complex(
            *(in_fixed_point(x, ids, axis, size, copies) for x in (terms.real, terms.imag))
        )
    dtype, rows = terms.dtype, ids.shape[axis]
    # A term gets this many bits of each word, so that the sum of all rows cannot overflow.
    digits = 63 - max((rows if isinstance(rows, int) else MAX_INT32) - 1, 1).bit_length()
    infinity = ordering.infinity_bits(dtype)

    def scatter(combine: Callable[..., Array], merge: Callable[..., Array], x: Array) -> Array:
        if copies == 1:
            return indexing.scatter(combine, x, ids, axis, size)
        places = ids + lax.broadcasted_iota(np.int32, ids.shape, axis) % copies * size
        places = jnp.where(indexing.is_in_range(ids, size), places, -1)
        tables = indexing.scatter(combine, x, places, axis, copies * size)
        return merge(indexing.split_axis(tables, axis, copies), axis)

    with jax.enable_x64(True):
        largest = scatter(lax.scatter_max, jnp.max, ordering.magnitude(terms))
        limits = indexing.gather(largest, ids, axis)
        # XLA may compute a term once for each scatter, and round it differently the second time.
        magnitudes = jnp.minimum(ordering.magnitude(terms), limits)
        is_negative = jnp.signbit(terms)

        words = _words(magnitudes, limits, dtype, digits, words_needed(dtype, rows))
        words = [jnp.where(is_negative, -word, word) for word in words]
        # Beside an infinity the finite terms do not matter, so the first word counts instead.
        counts = jnp.where(is_negative, np.int64(_NEGATIVE_INFINITY), np.int64(1))
        counts = jnp.where(magnitudes == infinity, counts, 0)
        words[0] = jnp.where(limits == infinity, counts, words[0])
        totals = [scatter(lax.scatter_add, jnp.sum, word) for word in words]

        return _as_floats(totals, largest, dtype, digits)


def _as_floats(totals: list[Array], largest: Array, dtype: DType, digits: int) -> Array:
    # No zero in this function has a table's type. XLA would merge it with the zeros that the table
    # starts from, and then spend a launch on keeping a copy of those.
    units = totals[0].astype(dtype)
    if len(totals) > 1:
        units += totals[1].astype(dtype) * 2.0**-digits
    # The leading bit of the largest term stands for 2**(digits - 1) units.
    bias = jnp.finfo(dtype).maxexp - 1
    sums = _times_power_of_two(units, _split(largest, dtype)[1] - bias - (digits - 1))

    infinity = ordering.infinity_bits(dtype)
    has_negative = totals[0] >= _NEGATIVE_INFINITY
    has_both = has_negative & (totals[0] & (_NEGATIVE_INFINITY - 1) >= 1)
    sums = jnp.where(largest == infinity, jnp.where(has_negative, -np.inf, np.inf), sums)
    return jnp.where((largest > infinity) | ((largest == infinity) & has_both), np.nan, sums)


def _split(magnitudes: Array, dtype: DType) -> tuple[Array, Array]:
    """The significands with their leading bits, and the biased exponents, 1 for a subnormal."""
    fraction_bits = jnp.finfo(dtype).nmant
    exponents = jnp.maximum(magnitudes >> fraction_bits, 1)
    return magnitudes - ((exponents - 1) << fraction_bits), exponents.astype(np.int32)


def _shifted(x: Array, places: Array) -> Array:
    """Shifts to the left, or to the right if `places` is negative."""
    distance = jnp.minimum(abs(places), 8 * x.dtype.itemsize - 1).astype(x.dtype)
    return jnp.where(places < 0, x >> distance, x << distance)


def _words(magnitudes: Array, limits: Array, dtype: DType, digits: int, count: int) -> list[Array]:
    """Cuts terms into `count` integers of `digits` bits, from the leading bit of their limit on."""
    significands, exponents = _split(magnitudes, dtype)
    places = exponents - _split(limits, dtype)[1] - (jnp.finfo(dtype).nmant + 1)
    return [
        _shifted(significands.astype(np.int64), places + word * digits) & (2**digits - 1)
        for word in range(1, count + 1)
    ]


def _times_power_of_two(x: Array, powers: Array) -> Array:
    """As `jnp.ldexp`, for a normal number or zero. A subnormal result must be exact."""
    info, magnitudes = jnp.finfo(x.dtype), ordering.magnitude(x)
    significands, exponents = _split(magnitudes, x.dtype)
    exponents += powers
    # The significand's leading bit adds one to the exponent, unless a subnormal has lost it.
    bits = (jnp.clip(exponents, 1, 2 * info.maxexp - 1) - 1).astype(magnitudes.dtype) << info.nmant
    bits += _shifted(significands, jnp.minimum(exponents - 1, 0))
    sign = ordering.to_bits(x) ^ magnitudes
    bits = jnp.minimum(bits, ordering.infinity_bits(x.dtype)) | sign
    return jnp.where(x == 0, x, ordering.from_bits(bits, x.dtype))
