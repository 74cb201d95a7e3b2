"""Composes a softmax and its derivative from the primitives."""

import functools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import ordering
from jax_segops._core.arguments import Implementation
from jax_segops._extremum import Reduction, reduce_p
from jax_segops._grouping.alignment import as_operands
from jax_segops._grouping.matrices import sum_dtype
from jax_segops._grouping.operands import Operands
from jax_segops._grouping.request import Request, compiled
from jax_segops._sum.call import mean_dtype
from jax_segops._sum.primitives import add_up, spread


@compiled
def segment_softmax(request: Request[Array], implementation: Implementation) -> Array:
    dtype = mean_dtype(request.dtype)
    if not ordering.is_float(dtype):
        raise TypeError(f"data must be real numbers, got dtype {dtype}. Pass data.real.")
    operands = as_operands(request, offers_take=False)
    logits = operands.data
    if jnp.issubdtype(logits.dtype, jnp.integer):
        # Converting large integers would round their differences away, so subtract first. As
        # unsigned numbers, the differences cannot overflow.
        gaps = spread(operands, _largest(operands, implementation), implementation) - logits
        logits = -ordering.to_bits(gaps).astype(sum_dtype(dtype))
    operands = replace(operands, data=logits.astype(sum_dtype(dtype)))
    return _softmax(implementation, operands).astype(dtype)


def _largest(operands: Operands[Array], how: Implementation) -> Array:
    maximum = Reduction(implementation=how, with_indices=False)
    return reduce_p.bind(maximum, lax.stop_gradient(operands))["values"]


def _totals_by_element(x: Array, operands: Operands[Array], how: Implementation) -> Array:
    return spread(operands, add_up(replace(operands, data=x), how), how)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _softmax(how: Implementation, operands: Operands[Array]) -> Array:
    largest = _largest(operands, how)
    # In a segment of only -inf, subtracting the maximum would give NaN.
    powers = jnp.exp(
        operands.data - spread(operands, jnp.where(largest == -np.inf, 0, largest), how)
    )
    # The total is 0 for such a segment, and for an element that takes no part.
    totals = _totals_by_element(powers, operands, how)
    return jnp.where(totals == 0, 0, powers / jnp.where(totals == 0, 1, totals))


@_softmax.defjvp
def _softmax_jvp(
    how: Implementation, primals: tuple[Operands[Array]], tangents: tuple[Operands[Array]]
) -> tuple[Array, Array]:
    """Needs only the result, and lets no NaN in or out at an element whose share is 0."""
    (operands,), (tangent,) = primals, tangents
    shares = _softmax(how, operands)
    weighted = shares * jnp.where(shares == 0, 0, tangent.data)
    change = weighted - shares * _totals_by_element(weighted, operands, how)
    return shares, jnp.where(shares == 0, 0, change)
