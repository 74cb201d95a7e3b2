"""Computes a product on blocks of the rows, and joins the blocks' results.

A block is a device's shard, a part of a batch that XLA may split over devices, or a bucket.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._grouping import membership
from jax_segops._grouping.blocks import first_row_of_shard, offsets_from, split_into_blocks
from jax_segops._sum.operation import Factors, Product

Multiplier = Callable[[Product, Factors[Array]], Array]


def _for_one_of(count: int, op: Product, factors: Factors[Array]) -> Product:
    """`op` for one of `count` blocks. With `take`, every block needs all of the data."""
    return op._replace(data_rows=op.data_rows // count) if factors.take is None else op


def own_shard(op: Product, factors: Factors[Array]) -> tuple[Product, Factors[Array]]:
    """Restates the call for this device's rows, under Explicit mesh axes."""
    if not op.row_shards:
        return op, factors
    op = _for_one_of(lax.axis_size(op.row_shards), op, factors)
    first_row = first_row_of_shard(op.row_shards, factors.rows(op))
    return op, factors._replace(offsets=offsets_from(first_row, factors.offsets))


def in_blocks(multiply: Multiplier, count: int, op: Product, factors: Factors[Array]) -> Array:
    """Treats `count` equal blocks of the rows as a batch."""
    if count == 1:
        return multiply(op, factors)
    blocked, _ = split_into_blocks(
        count, op.axis, factors.rows(op), factors, factors.without_row_axis()
    )
    parts = multiply(_for_one_of(count, op, factors).along(op.axis + 1), blocked)
    if factors.result_has_rows(op):
        return lax.collapse(parts, op.axis, op.axis + 2)
    return parts.sum(op.axis, op.dtype)


def in_buckets(multiply: Multiplier, size: int, op: Product, factors: Factors[Array]) -> Array:
    """Adds up each `size` consecutive rows separately, so that rounding errors grow more slowly."""
    rows = factors.rows(op)
    count = (rows + size - 1) // size
    ids = membership.ids_of_rows(op.summation, factors.ids, factors.offsets, rows)
    factors = factors._replace(ids=ids, offsets=None)

    def pad(name: str, x: Array | None) -> Array | None:
        if x is None or name in factors.without_row_axis():
            return x
        widths = [(0, count * size - rows if d == op.axis else 0, 0) for d in range(x.ndim)]
        return lax.pad(x, jnp.asarray(-1 if name == "ids" else 0, x.dtype), widths)

    op = op._replace(
        summation=op.summation._replace(clip_ids=False),
        data_rows=count * size if factors.take is None else op.data_rows,
    )
    return in_blocks(multiply, count, op, Factors._make(map(pad, factors._fields, factors)))
