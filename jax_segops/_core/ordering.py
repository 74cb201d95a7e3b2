"""How values are ordered, and which count as zero, in plain JAX.

csrc/common/key.h has the same rules for the kernels. Floats are handled as bits, because XLA's
float operations flush subnormals to zero and can change the bits of a NaN.
"""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array, dtypes, lax
from numpy.typing import NDArray

from jax_segops._core.shapes import DType


def is_float(dtype: DType) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating))


def has_infinity(dtype: DType) -> bool:
    return is_float(dtype) and bool(np.isinf(np.array(np.inf).astype(dtype)))


def sum_dtype(dtype: DType) -> DType:
    """The type in which values are added up, and in which the kernels take weights."""
    is_narrow_float = is_float(dtype) and dtype.itemsize < 4
    return np.dtype(np.float32) if is_narrow_float else dtype


def _bits_dtype(dtype: DType) -> DType:
    bits = 8 if dtype == np.bool_ else dtypes.itemsize_bits(dtype)
    unsigned: DType = np.dtype(getattr(jnp, f"uint{bits}"))
    return unsigned


def to_bits(x: Array) -> Array:
    return (
        x.astype(np.uint8)
        if x.dtype == np.bool_
        else lax.bitcast_convert_type(x, _bits_dtype(x.dtype))
    )


def from_bits(bits: Array, dtype: DType) -> Array:
    bits = bits.astype(_bits_dtype(dtype))
    return bits.astype(bool) if dtype == np.bool_ else lax.bitcast_convert_type(bits, dtype)


def move_exactly(move: Callable[[Array], Array], x: Array) -> Array:
    """`move(x)`, for a gather or the like. XLA would widen narrow floats, and change their NaNs."""
    return from_bits(move(to_bits(x)), x.dtype) if is_float(x.dtype) else move(x)


def select_exactly(condition: Array, x: Array, y: Array) -> Array:
    """Like `jnp.where`, but keeps every bit of the selected values.

    XLA selects narrow floats by converting them to wider ones, which changes the bits of a NaN.
    """
    return from_bits(jnp.where(condition, to_bits(x), to_bits(y)), y.dtype)


def is_usual(dtype: DType) -> bool:
    """False for the types that kernels lack, such as float8 and int4."""
    return dtype == np.bool_ or dtypes.itemsize_bits(dtype) > (8 if is_float(dtype) else 4)


def widen(x: Array) -> Array:
    """Converts the types that kernels lack, keeping their order."""
    return x if is_usual(x.dtype) else x.astype(jnp.bfloat16 if is_float(x.dtype) else np.int8)


def _sign_bit(dtype: DType) -> NDArray[np.unsignedinteger]:
    return np.array(1 << (8 * dtype.itemsize - 1), _bits_dtype(dtype))


def infinity_bits(dtype: DType) -> NDArray[np.unsignedinteger]:
    return np.array(np.inf, dtype).view(_bits_dtype(dtype))


def magnitude(x: Array) -> Array:
    return to_bits(x) & ~_sign_bit(x.dtype)


def is_nan(x: Array) -> Array:
    x = widen(x)
    return magnitude(x) > infinity_bits(x.dtype)


def is_nan_or_tiny(x: Array) -> Array:
    """Whether a float is a NaN, a zero or a subnormal."""
    smallest = np.array(jnp.finfo(x.dtype).smallest_normal, x.dtype).view(_bits_dtype(x.dtype))
    return is_nan(x) | (magnitude(x) < smallest)


def is_nonzero(x: Array) -> Array:
    if jnp.issubdtype(x.dtype, jnp.complexfloating):
        return is_nonzero(x.real) | is_nonzero(x.imag)
    if x.dtype == jnp.float8_e8m0fnu:  # It has no zero.
        return lax.full_like(x, True, bool)
    x = widen(x)
    if not is_float(x.dtype):
        return x.astype(bool)
    # A float is nonzero if any bit other than the sign is set. This counts bits because LLVM would
    # turn a simpler test back into a float comparison.
    bits = to_bits(x)
    return lax.population_count(bits) > bits >> (8 * bits.dtype.itemsize - 1)


def score(x: Array, smallest: bool) -> Array:
    """Maps values to uint32 or uint64 scores, so that a better value gets a larger score."""
    x = widen(x)
    bits, sign = to_bits(x), _sign_bit(x.dtype)
    if is_float(x.dtype):
        losing_side = bits < sign if smallest else bits >= sign
        scores = jnp.where(losing_side, sign - magnitude(x), sign + magnitude(x))
        scores = jnp.where(is_nan(x), ~bits.dtype.type(0), scores)
    else:
        scores = bits ^ sign if jnp.issubdtype(x.dtype, jnp.signedinteger) else bits
        scores = ~scores if smallest else scores
    return scores if scores.dtype.itemsize == 8 else scores.astype(np.uint32)


def worst_bits(dtype: DType, smallest: bool) -> NDArray[np.unsignedinteger]:
    """The bits of the worst value that `dtype` has."""
    if dtype == np.bool_:
        return np.array(smallest, np.uint8)
    limits = jnp.finfo(dtype) if is_float(dtype) else jnp.iinfo(dtype)
    value = np.array(limits.max if smallest else limits.min, dtype)
    if has_infinity(dtype):
        value = np.array(np.inf if smallest else -np.inf, dtype)
    return value.view(_bits_dtype(dtype))
