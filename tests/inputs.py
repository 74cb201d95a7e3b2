"""Seeded inputs that are rich in ties and special values."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.layout import Format, Layout
from oracle import is_float

DTYPES = [
    np.dtype(getattr(jnp, name))
    for name in (
        *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
        *("float16", "bfloat16", "float32", "float64"),
    )
]
NARROW_DTYPES = [
    np.dtype(getattr(jnp, name))
    for name in (
        *("int4", "uint4", "float4_e2m1fn", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"),
        *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
    )
]


def values(rng, shape, dtype):
    """Half are random bit patterns, and half come from a few at the edges of the type."""
    dtype = np.dtype(dtype)
    if dtype == np.bool_:
        return rng.random(shape) < 0.3
    unsigned = np.dtype(f"u{dtype.itemsize}")
    top = 1 << (8 * dtype.itemsize - 1)
    edges = [0, 1, 2, top - 1]
    if is_float(dtype):
        infinity = int(np.array(np.inf, dtype).view(unsigned))
        edges = [0, 0, 1, 2, infinity - 1, infinity]
    edges = np.array(edges + [edge | top for edge in edges], unsigned)
    bits = rng.integers(0, 2 * top, shape, unsigned)
    bits = np.where(rng.random(shape) < 0.5, bits, rng.choice(edges, shape))
    if is_float(dtype):
        nans = rng.choice(np.array([infinity + 1, 2 * top - 1], unsigned), shape)
        bits = np.where(rng.random(shape) < 0.02, nans, bits)
    return bits.view(dtype)


def whole_numbers(rng, shape, dtype=np.float32):
    """So small that their products and sums are exact in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


def ids(rng, shape, num_segments):
    """A few lie out of range on either side."""
    return rng.integers(-1, num_segments + 1, shape, np.int32)


def offsets(rng, rows, num_segments):
    """A few fall, and a few lie out of range on either side."""
    rising = np.sort(rng.integers(-1, rows + 2, num_segments + 1, np.int32))
    return rising - np.int32(3) * (rng.random(len(rising)) < 0.1)


def every_value(dtype):
    count = 16 if "4_" in dtype.name or dtype.name.endswith("int4") else 256
    return np.arange(count, dtype=np.uint8).view(dtype)


def column_major(x):
    """On the device in that order. JAX would copy a NumPy array of Fortran order to row-major."""
    order = tuple(reversed(range(x.ndim)))
    array = jax.device_put(x, Format(Layout(order), jax.device_put(x).sharding))
    assert array.format.layout.major_to_minor == order
    return array
