"""Calls the CUDA kernels, which add up the rows between two offsets in a fixed order.

Rows that ids name are first put in the order of those ids, by XLA's stable sort. Only the ids go
into that sort, so XLA merges the sorts of all calls that share them.
"""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.shapes import exceeds_int32
from jax_segops._dispatch import Kernels
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, with_axis_at
from jax_segops._sum.plan import Product


def product(kernels: Kernels, op: Product, operands: Operands[Array]) -> Array:
    """Leaves the summed axes to the caller."""
    if op.result == "data":
        operands = reversed_links(operands)
    if operands.ids is not None:
        operands, _ = sorted_by_ids(kernels, operands)
    return _add_up(kernels, operands, op)


def _add_up(kernels: Kernels, operands: Operands[Array], op: Product) -> Array:
    axis, shape = operands.axis, operands.shape_with(operands.num_segments)
    # The kernel broadcasts only along a batch and within a head. So if a factor lacks an axis but
    # has a later one, that axis joins the batch, which saves a copy with a row for each edge.
    for d in reversed(range(axis + 1, len(shape))):
        factors = operands.data, operands.data if operands.weights is None else operands.weights
        if any(x.shape[d] != shape[d] and max(x.shape[d:]) > 1 for x in factors):
            return jnp.moveaxis(_add_up(kernels, with_axis_at(d, operands), op), d, axis)
    matrices = Matrices(kernels, operands)
    arrays = matrices.of_operands("data", "weights")
    return matrices.call("segment_sum", arrays, {"result": (shape, op.dtype)}, {})["result"]


def reversed_links(operands: Operands[Array]) -> Operands[Array]:
    """The sum that moves `per_segment` back along the same links, to the rows that were taken."""
    arrays = operands.arrays()
    return Operands(
        axis=operands.axis,
        num_segments=operands.data_rows,
        data=arrays["per_segment"],
        ids=arrays["take"],
        take=membership.given_ids(operands),
        mask=operands.mask,
        weights=operands.weights,
    )


def sorted_by_ids(kernels: Kernels, operands: Operands[Array]) -> tuple[Operands[Array], Array]:
    """Restates a sum by ids as one by offsets. Also returns the old number of each row."""
    axis, count = operands.axis, operands.num_segments
    ids = membership.given_ids(operands)
    keys, order = _sort(ids, axis, count, as_one_list=not kernels.is_split)

    # The last row of each segment marks its end. An empty segment's mark stays 0, and the kernel
    # raises an offset that is below an earlier one.
    rows = lax.broadcasted_iota(np.int32, ids.shape, axis)
    is_last = (keys != jnp.roll(keys, -1, axis)) | (rows == operands.rows - 1)
    ends = jnp.where(is_last & (keys < count), jnp.maximum(keys, -1) + 1, -1)
    offsets = indexing.scatter(lax.scatter_max, rows + 1, ends, axis, count + 1)

    by_rows = operands.map(
        lambda name, x: (
            indexing.gather(x, order, axis) if name in ("take", "mask", "weights") else x
        )
    )
    take = order if by_rows.take is None else by_rows.take
    return replace(by_rows, ids=None, clip_ids=False, offsets=offsets, take=take), order


def _sort(ids: Array, axis: int, count: int, *, as_one_list: bool) -> tuple[Array, Array]:
    """Sorts ids that have no axes after `axis` but unit ones. Returns them and their old rows."""
    entries, rows = math.prod(ids.shape[:axis]), ids.shape[axis]
    if not as_one_list or exceeds_int32(entries * max(rows, count + 2)):
        positions = lax.broadcasted_iota(np.int32, ids.shape, axis)
        keys, order = lax.sort((ids, positions), axis, is_stable=True, num_keys=1)
        return keys, order
    # Only for a flat list does XLA use its radix sort, and that list is the same whatever the rank
    # of the data. So the entries of a batch are given ranges of keys that follow each other.
    entry = lax.broadcasted_iota(np.int32, (entries, 1), 0)
    keys = jnp.clip(ids.reshape(entries, rows), -1, count) + entry * (count + 2)
    keys, order = lax.sort((keys.ravel(), lax.iota(np.int32, ids.size)), is_stable=True, num_keys=1)
    keys = keys.reshape(entries, rows) - entry * (count + 2)
    return keys.reshape(ids.shape), (order.reshape(entries, rows) - entry * rows).reshape(ids.shape)
