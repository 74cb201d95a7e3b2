"""The three products in plain JAX, for any platform."""

import functools
import operator

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.shapes import present
from jax_segops._grouping import membership
from jax_segops._sum.operation import Factors, Product


def product(op: Product, factors: Factors[Array]) -> Array:
    data, weights, sums, ids, offsets, take, mask = factors
    axis, num_segments = op.axis, op.summation.num_segments
    ids = membership.ids_of_rows(op.summation, ids, offsets, factors.rows(op))
    if take is not None:
        ids = jnp.where(indexing.is_in_range(take, op.data_rows), ids, -1)
        data = None if data is None else indexing.gather(data, take, axis)
    sums = None if sums is None else indexing.gather(sums, ids, axis)
    terms = functools.reduce(
        operator.mul, [x.astype(op.dtype) for x in present([data, weights, sums])]
    )

    # Rows that take no part are selected away, since multiplying by zero would keep their NaNs.
    # A scatter into the sums drops ids that are out of range by itself.
    if op.result != "sums":
        is_in_segment = indexing.is_in_range(ids, num_segments)
        mask = is_in_segment if mask is None else mask & is_in_segment
    if mask is not None:
        terms = jnp.where(mask, terms, jnp.zeros((), op.dtype))

    if op.result == "sums":
        return indexing.scatter(lax.scatter_add, terms, ids, axis, num_segments)
    if op.result == "data" and take is not None:
        return indexing.scatter(lax.scatter_add, terms, take, axis, op.data_rows)
    return terms.sum(range(-op.summed_axes, 0), op.dtype, keepdims=True)
