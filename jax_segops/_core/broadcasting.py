"""Broadcasts whose gradients add up in at least float32. Those of JAX keep the array's dtype."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.shapes import DType, Shape


def sum_dtype(dtype: DType) -> DType:
    """The type in which values are added up, and in which the kernels take weights."""
    is_narrow_float = ordering.is_float(dtype) and dtype.itemsize < 4
    return np.dtype(np.float32) if is_narrow_float else dtype


def broadcast_to(x: Array, shape: Shape) -> Array:
    is_plain = x.shape == shape or sum_dtype(x.dtype) == x.dtype
    return jnp.broadcast_to(x, shape) if is_plain else _broadcast_to(x, shape)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _broadcast_to(x: Array, shape: Shape) -> Array:
    return jnp.broadcast_to(x, shape)


@_broadcast_to.defjvp
def _broadcast_to_jvp(
    shape: Shape, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    wide = jnp.broadcast_to(tangent.astype(sum_dtype(tangent.dtype)), shape)
    return _broadcast_to(x, shape), wide.astype(tangent.dtype)
