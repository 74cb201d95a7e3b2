"""Composes variances and their derivative from sums, without an array of the rows taken."""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import Array

from jax_segops._core.arguments import Implementation
from jax_segops._grouping.alignment import as_operands
from jax_segops._grouping.matrices import sum_dtype
from jax_segops._grouping.operands import Operands
from jax_segops._grouping.request import Request, compiled
from jax_segops._sum.call import count, mean_dtype
from jax_segops._sum.primitives import add_up, add_up_deviations, spread


@compiled
def segment_var(request: Request[Array], how: Implementation, ddof: int) -> Array:
    return _filled(request, *_variances(request, how, ddof))


@compiled
def segment_std(request: Request[Array], how: Implementation, ddof: int) -> Array:
    variances, is_defined = _variances(request, how, ddof)
    # A square root has an infinite slope at 0.
    roots = jnp.where(variances == 0, 0, jnp.sqrt(jnp.where(variances == 0, 1, variances)))
    return _filled(request, roots, is_defined)


def _filled(request: Request[Array], results: Array, is_defined: Array) -> Array:
    dtype = mean_dtype(request.dtype)
    fill = jnp.zeros((), dtype) if request.fill is None else request.fill.astype(dtype)
    return jnp.where(is_defined, results.astype(dtype), fill)


def _variances(request: Request[Array], how: Implementation, ddof: int) -> tuple[Array, Array]:
    """Also returns which segments have enough elements."""
    operands, dtype = as_operands(request), sum_dtype(mean_dtype(request.dtype))
    counts = count(operands, how)
    squares = _squares(how, replace(operands, data=operands.data.astype(dtype)), counts)
    return squares / jnp.maximum(counts.astype(dtype) - ddof, 1), counts > max(ddof, 0)


def _means(how: Implementation, operands: Operands[Array], counts: Array) -> Array:
    """A second pass corrects the first one's rounding, which could exceed a small deviation."""
    divisors = jnp.maximum(counts, 1).astype(operands.data.dtype)
    rough = add_up(operands, how) / divisors
    return rough + add_up_deviations(operands, rough, 1, how) / divisors


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _squares(how: Implementation, operands: Operands[Array], counts: Array) -> Array:
    """Each segment's sum of squared deviations from its mean."""
    return add_up_deviations(operands, _means(how, operands, counts), 2, how)


@_squares.defjvp
def _squares_jvp(
    how: Implementation,
    primals: tuple[Operands[Array], Array],
    tangents: tuple[Operands[Array], Array],
) -> tuple[Array, Array]:
    """The change is twice the sum of `(data - mean) * tangent`."""
    (operands, counts), tangent = primals, tangents[0].data
    means = _means(how, operands, counts)
    # A NaN that takes no part must not reach the gradient. One that does is in its mean too.
    data = jnp.where(jnp.isfinite(operands.data), operands.data, 0)

    def total(x: Array) -> Array:
        return add_up(replace(operands, data=x), how)

    if operands.take is None:
        change = total((data - spread(operands, means, how)) * tangent)
    else:  # Multiplying out the bracket needs no array of the rows taken.
        change = total(data * tangent) - means * total(tangent)
    return _squares(how, operands, counts), 2 * change
