"""Calls the CPU or CUDA kernel that computes a product."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing, layout, ordering
from jax_segops._core.shapes import Shape, exceeds_int32
from jax_segops._dispatch import Kernels
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, with_axis_at
from jax_segops._sum.plan import Product, SumPlan

_NAMES = {"per_segment": "segment_sum", "data": "segment_spread", "weights": "segment_dot"}
# This must match SumProblem::kMaxRepeats in csrc/sum/problem.h.
_MAX_REPEATS = 256


def on_a_cpu(kernels: Kernels, plan: SumPlan, op: Product, operands: Operands[Array]) -> Array:
    """Adds up only those of the summed axes that the kernel can, and leaves the rest."""
    matrices, factors, axis = Matrices(kernels, operands), op.factors(operands), operands.axis
    shapes = {name: x.shape for name, x in factors.items()} | {op.result: op.result_shape(operands)}
    features, options = _features(matrices, shapes)
    dtype = op.dtype if ordering.is_float(op.dtype) else np.dtype(np.int32)
    if options or plan.widens or dtype == np.int32:
        factors = {name: x.astype(dtype) for name, x in factors.items()}
    arrays = {name: matrices.of(x, features[name]) for name, x in factors.items()}
    shape = op.unsummed_shape(operands)[: axis + 1] + features[op.result]
    results = {"result": (shape, dtype)}
    result = matrices.call(_NAMES[op.result], arrays, results, options)["result"]
    if op.summed_axes and op.result_has_rows(operands) and not kernels.is_split:
        # XLA would give the unit axis an unusual place in the layout, and then copy the whole array
        # to put that right.
        result = layout.in_row_major_order(result)
    return result


def _features(
    matrices: Matrices, shapes: Mapping[str, Shape]
) -> tuple[dict[str, Shape], dict[str, int]]:
    """The feature axes with which the kernel sees each factor, and the options that say so.

    If the data or the weights lack the first few of those axes, the kernel repeats their rows
    instead of reading a broadcast copy.
    """
    full, first = matrices.features, matrices.operands.axis + 1
    features = {"data": full, "per_segment": full}
    if "weights" not in shapes:
        return features, {}
    features["weights"] = matrices.heads(shapes["weights"])
    for name, option in {"data": "data_repeats", "weights": "weight_repeats"}.items():
        lacking = len(list(itertools.takewhile(lambda size: size == 1, shapes[name][first:])))
        repeats = math.prod(full[:lacking])
        if 1 < repeats <= _MAX_REPEATS and features["weights"][:lacking] == full[:lacking]:
            return features | {name: (1,) * lacking + features[name][lacking:]}, {option: repeats}
    return features, {}


def on_a_gpu(kernels: Kernels, op: Product, operands: Operands[Array]) -> Array:
    """The kernels add up the rows between two offsets in a fixed order, but no summed axes.

    Rows that ids name are first put in the order of those ids, by XLA's stable sort. Only the ids
    go into that sort, so XLA merges the sorts of all calls that share them.
    """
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
