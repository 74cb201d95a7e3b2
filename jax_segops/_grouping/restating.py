"""Carries out a plan: restates a call on rows as another, and turns the results back."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import indexing
from jax_segops._core.layout import MeshAxes
from jax_segops._core.primitive import LoweringContext, Op, Results
from jax_segops._core.shapes import splice
from jax_segops._dispatch import Kernels, dispatch
from jax_segops._grouping import membership
from jax_segops._grouping.operands import AnyOperands, with_axis_at
from jax_segops._grouping.planning import AnyRowPlan, RowPlan


class Ways(NamedTuple, Generic[AnyRowPlan, Op, AnyOperands, Results]):
    """An operation's plan, and the two implementations between which it chooses."""

    plan: Callable[[LoweringContext, Op, AnyOperands], AnyRowPlan]
    with_kernels: Callable[[Kernels, AnyRowPlan, Op, AnyOperands], Results]
    in_plain_jax: Callable[[AnyRowPlan, Op, AnyOperands], Results]

    def run(self, context: LoweringContext, op: Op, operands: AnyOperands) -> Results:
        follow = functools.partial(self.follow, op, operands)
        return dispatch(context, op, operands, self.plan, follow)

    def follow(self, op: Op, operands: AnyOperands, plan: AnyRowPlan, kernels: Kernels) -> Results:
        if plan.marks_borders:
            operands = membership.with_ids(operands, membership.ids_by_marks(operands))
        if plan.why_plain:
            return self.in_plain_jax(plan, op, operands)
        # The CPU kernels add lengths up themselves, in a tenth of the time that XLA takes.
        operands = operands if kernels.platform == "cpu" else membership.without_lengths(operands)
        return restated(plan, functools.partial(self.with_kernels, kernels, plan, op), operands)


def restated(
    plan: RowPlan, run: Callable[[AnyOperands], Results], operands: AnyOperands
) -> Results:
    """Has `run` compute the call as the plan restates it. Cutting blocks is left to `run`."""
    if plan.builds_rows:
        operands = membership.with_rows_built(operands)
    if plan.joined_entries > 1:
        run = functools.partial(_on_joined_entries, plan.joined_entries, run)
    if (axis := plan.rows_axis) is None:
        return run(operands)
    found = run(with_axis_at(axis, operands))
    moved: Results = jax.tree.map(lambda x: jnp.moveaxis(x, axis, operands.axis), found)
    return moved


def _on_joined_entries(
    count: int, run: Callable[[AnyOperands], Results], operands: AnyOperands
) -> Results:
    """Joins the entries `count` at a time. What they share is repeated only that often."""
    axis, batch = operands.axis, operands.shape[: operands.axis]
    first = max(d for d in range(axis) if math.prod(batch[d:]) >= count)
    problems = math.prod(batch[first:]) // count
    split = operands.map(
        lambda _, x: indexing.split_axis(x, first, min(problems, x.shape[first])), axis=axis + 1
    )
    # With `take`, the data may be far larger than an entry's rows.
    keeps_data = operands.take is not None and operands.like_data is None
    found = run(join(split, first + 1, "data" if keeps_data else None, for_cpu_kernel=True))

    def parted(path: Any, x: Array) -> Array:
        x = indexing.split_axis(x, first + 1, count)
        if path and path[0].key == "indices":
            # The index of an empty place is the number of joined rows, which this turns into
            # `rows`.
            x -= lax.broadcasted_iota(x.dtype, x.shape, first + 1) * operands.rows
            x = jnp.minimum(x, operands.rows)
        return x.reshape(*batch, *x.shape[first + 2 :])

    results: Results = jax.tree.map_with_path(parted, found)
    return results


def join(
    operands: AnyOperands,
    first: int,
    keeps: Literal["data", "data and segments"] | None,
    *,
    for_cpu_kernel: bool = False,
) -> AnyOperands:
    """Joins the entries along the batch axes from `first` on into one problem.

    Its rows are those of the entries, one after the other, and so are its data and its segments.
    But what `keeps` names stays one array if the entries share it, and all their rows then refer to
    that.
    """
    axis, shape, arrays = operands.axis, operands.shape, operands.arrays()
    count, units = math.prod(shape[first:axis]), (1,) * len(shape)
    entry = lax.iota(np.int32, count).reshape(units[:first] + shape[first:axis] + units[axis:])

    def is_shared(*names: str) -> bool:
        return all(math.prod(x.shape[first:axis]) == 1 for n, x in arrays.items() if n in names)

    def shifted(indices: Array, length: int) -> Array:
        """An index out of its own entry's range becomes -1, or it could name another entry's."""
        indices = membership.narrowed(indices, length)
        return jnp.where(indexing.is_in_range(indices, length), indices + entry * length, -1)

    keeps_data = keeps is not None and is_shared(*operands.LIKE_DATA)
    keeps_segments = keeps == "data and segments" and is_shared(*operands.BY_SEGMENT)
    kept = ("fill", *operands.LIKE_DATA * keeps_data, *operands.BY_SEGMENT * keeps_segments)
    changed = {name: shifted(arrays[name], operands.rows) for name in operands.ROW_NUMBERS}
    if keeps_data and operands.take is None:
        changed["take"] = lax.broadcasted_iota(np.int32, splice(units, axis, operands.rows), axis)
    elif not keeps_data and operands.take is not None:
        changed["take"] = shifted(operands.take, operands.data_rows)

    # The kernels turn each entry's own offsets into ids far faster than XLA does.
    keeps_lists = for_cpu_kernel and not is_shared("offsets", "lengths")
    keeps_lists &= not operands.varies_in_row(operands.borders)
    if not operands.has_segments:
        changed["lengths"] = jnp.full(units, operands.rows, np.int32)
    elif not keeps_lists:
        ids = membership.given_ids(operands)
        ids = ids if keeps_segments else shifted(ids, operands.num_segments)
        operands = membership.with_ids(operands, ids)

    def end_to_end(name: str, x: Array) -> Array:
        if name not in kept:
            x = jnp.broadcast_to(x, x.shape[:first] + shape[first:axis] + x.shape[axis:])
        return lax.collapse(x, first, axis + 1)

    return replace(operands, **changed).map(  # type: ignore[arg-type]
        end_to_end,
        axis=first,
        num_segments=operands.num_segments * (1 if keeps_segments else count),
        joined_entries=count if keeps_lists else 1,
    )


class Blocks(NamedTuple, Generic[AnyOperands]):
    """A call on `total` blocks of the rows, whose results an operation then merges.

    Under Explicit mesh axes, a block is one device's shard, and merging is a collective. Under Auto
    axes the sharding is not known yet, so the blocks are a new batch axis. XLA turns a reduction
    over that axis into the same collective, if the rows turn out to be sharded.
    """

    operands: AnyOperands
    total: int = 1
    # The position of a block's first row among all rows.
    first_row: Array | int = 0
    shards: MeshAxes = ()

    def reduce(self, how: Literal["max", "min"], x: Array) -> Array:
        """Reduces over all blocks, to an array that broadcasts against `x`."""
        if self.shards:
            merged: Array = lax.pmax(x, self.shards) if how == "max" else lax.pmin(x, self.shards)
            return merged
        return (jnp.max if how == "max" else jnp.min)(x, self.operands.axis - 1, keepdims=True)

    def end_to_end(self, x: Array) -> Array:
        """Puts the blocks' results one after the other, along the axis of the rows."""
        axis = self.operands.axis
        if self.shards:
            return lax.all_gather(x, self.shards, axis=axis, tiled=True)  # type: ignore[no-any-return]
        return x if self.total == 1 else lax.collapse(x, axis - 1, axis + 1)


def own_shard(context: LoweringContext, operands: AnyOperands) -> Blocks[AnyOperands]:
    """Restates a call for this device's rows, if Explicit mesh axes shard them."""
    if not (shards := context.mesh_axes(operands.row_operand, operands.axis)):
        return Blocks(operands)
    first_row = lax.axis_index(shards).astype(np.int32) * operands.rows
    return Blocks(_counting_from(first_row, operands), lax.axis_size(shards), first_row, shards)


def cut(count: int, operands: AnyOperands) -> Blocks[AnyOperands]:
    """Adds an axis of `count` blocks before that of the rows, unless there is only one."""
    if count == 1:
        return Blocks(operands)
    axis = operands.axis

    def split(name: str, x: Array) -> Array:
        is_shared = name in operands.without_rows
        return lax.expand_dims(x, [axis]) if is_shared else indexing.split_axis(x, axis, count)

    shape = splice((1,) * len(operands.shape), axis, count, 1)
    first_row = lax.broadcasted_iota(np.int32, shape, axis) * (operands.rows // count)
    return Blocks(_counting_from(first_row, operands.map(split, axis=axis + 1)), count, first_row)


def _counting_from(first_row: Array, operands: AnyOperands) -> AnyOperands:
    """Shifts the operands that hold row numbers, so that rows of other blocks are out of range."""
    names = ("offsets", *operands.ROW_NUMBERS)
    return membership.without_lengths(operands).map(
        lambda name, x: jnp.maximum(x, 0) - first_row.astype(x.dtype) if name in names else x
    )
