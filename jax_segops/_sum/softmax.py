"""A softmax within each segment, composed of a maximum and a sum."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._extremum import Reduction, reduce_p
from jax_segops._grouping.operands import Operands
from jax_segops._sum.operation import Summation
from jax_segops._sum.totals import add_up, spread


def _totals_by_element(op: Summation, operands: Operands[Array], x: Array) -> Array:
    return spread(op, operands, add_up(op, operands._replace(data=x)))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def softmax(op: Summation, operands: Operands[Array]) -> Array:
    maximum = Reduction(
        axis=op.axis,
        num_segments=op.num_segments,
        smallest=False,
        skip_nan=False,
        clip_ids=op.clip_ids,
        with_indices=False,
        with_values=True,
        index_dtype=np.dtype(np.int32),
        implementation=op.implementation,
    )
    _, largest = reduce_p.bind(maximum, lax.stop_gradient(operands))
    assert largest is not None
    # In a segment of only -inf, subtracting the maximum would give NaN.
    shift = spread(op, operands, jnp.where(largest == -np.inf, 0, largest))
    powers = jnp.exp(operands.data - shift)
    # The total is 0 for such a segment, and for an element that takes no part.
    totals = _totals_by_element(op, operands, powers)
    return jnp.where(totals == 0, 0, powers / jnp.where(totals == 0, 1, totals))


@softmax.defjvp
def _softmax_jvp(
    op: Summation, primals: tuple[Operands[Array]], tangents: tuple[Operands[Array]]
) -> tuple[Array, Array]:
    """Needs only the result, and lets no NaN in or out at an element whose share is 0."""
    (operands,), (tangent,) = primals, tangents
    shares = softmax(op, operands)
    weighted = shares * jnp.where(shares == 0, 0, tangent.data)
    change = weighted - shares * _totals_by_element(op, operands, weighted)
    return shares, jnp.where(shares == 0, 0, change)
