"""The derivative of a maximum, of top-k, of a sort and of `compress`: a sum of winners alone.

The primitive is linear, and its two forms are each other's transposes:

    per_segment[s, c]             = data[take[winners[s, c]], c]
    data[take[winners[s, c]], c] += per_segment[s, c]
"""

import dataclasses
import functools
import math
from dataclasses import replace
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import indexing, ordering
from jax_segops._core.arguments import Implementation
from jax_segops._core.primitive import LoweringContext
from jax_segops._core.shapes import max_dim
from jax_segops._dispatch import IS_SMALL, Kernels
from jax_segops._grouping import membership, planning
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, aligned
from jax_segops._grouping.restating import Ways
from jax_segops._sum import scatters
from jax_segops._sum.kernel import reversed_links, sorted_by_ids
from jax_segops._sum.plan import Product, is_small, why_slower_on_a_gpu
from jax_segops._sum.primitive import compute, product_primitive

# Plain JAX scatters one winner in the time that the kernel writes this many elements. With `take`,
# the kernel first sorts the rows, and each takes as long as scattering this many winners.
_ELEMENTS_PER_WINNER, _WINNERS_PER_ROW = 4, 4


class _OfWinners(Product):
    name = "derivative of winners"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class WithWinners(Operands[Array]):
    """Any ids, offsets or lengths only promise that a row wins no segment but its own."""

    # The one row that counts in each column of each segment. None does if it is out of range.
    winners: Array

    BY_SEGMENT = (*Operands.BY_SEGMENT, "winners")
    ROW_NUMBERS = ("winners",)


def at_winners(operands: Operands[Array], winners: Array, implementation: Implementation) -> Array:
    """Each winner's element of the data, and 0 for an empty segment."""
    with_winners = WithWinners.of(operands, winners=winners, mask=None, weights=None, fill=None)
    op = _OfWinners("per_segment", operands.data.dtype, implementation)
    return _winners_p.bind(op, aligned(with_winners))


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Plan(planning.RowPlan):
    # In plain JAX, either each row looks up whether it won, or the winners' values are scattered.
    # Where too many may meet for a bare scatter, they are added up as a sum.
    method: Literal["look up", "scatter", "sum"] = "scatter"


def plan(context: LoweringContext, op: Product, operands: WithWinners) -> _Plan:
    if op.result == "per_segment":
        return _Plan(why_plain="it is one gather")
    on_gpu, is_taken = context.platform == "cuda", operands.take is not None
    # The kernel writes every element of a gradient, even if some of its axes are then added up.
    rows, segments = max_dim(operands.rows, operands.data_rows), operands.num_segments
    has_few_rows = not context.is_symbolic and rows <= _ELEMENTS_PER_WINNER * segments
    dtype = operands.arrays()["per_segment"].dtype
    lacks = {
        "top-k, a sort or compress": not operands.has_segments,
        "a maximum without take on a GPU": on_gpu and not is_taken,
        "a shared array": bool(op.summed_axes) and (on_gpu or not has_few_rows),
        "ids for each element": operands.varies_in_row(operands.ids, operands.borders),
        str(dtype): not ordering.is_usual(dtype),
        "rows that Auto axes may shard": context.auto_devices > 1,
    }

    def why_slower() -> str:
        if on_gpu:
            return why_slower_on_a_gpu(op, operands)
        if is_taken and segments * operands.width <= _WINNERS_PER_ROW * operands.rows:
            return "scattering the few winners is faster than sorting all rows taken"
        return IS_SMALL if is_small(operands) else ""

    lacking = next((f"the derivative of {what}" for what, holds in lacks.items() if holds), "")
    found = planning.choose(
        _Plan(), context, op.implementation, operands, why_slower, lacking=lacking
    )
    if not found.why_plain:
        return planning.with_tiny_entries_joined(found, context, operands)

    # Looking up is faster than a scatter if it needs neither a search for the ids nor a sum.
    is_quick = operands.ids is not None and not op.summed_axes
    if not is_taken and operands.has_segments and (is_quick or on_gpu):
        return _Plan(why_plain=found.why_plain, method="look up")
    # Without `take`, a row wins at most once in each of the columns that share it. A GPU's scatter
    # adds in no fixed order, so there it is used only if no two values can meet.
    most_wins = math.prod(operands.shape[d] for d in op.summed_axes)
    needs_care = most_wins != 1 if on_gpu else scatters.needs_care(dtype, most_wins)
    return _Plan(why_plain=found.why_plain, method="sum" if is_taken or needs_care else "scatter")


def _compute(context: LoweringContext, op: Product, operands: WithWinners) -> Array:
    may_meet = operands.take is not None or op.summed_axes or not operands.has_segments
    if may_meet and (values := operands.per_segment) is not None:
        # One row can then receive many values, so add them up in at least float32.
        operands = replace(operands, per_segment=values.astype(ordering.sum_dtype(values.dtype)))
    ways = Ways(plan, _with_kernels, functools.partial(_in_plain_jax, context))
    return ways.run(context, op, operands)


def _with_kernels(kernels: Kernels, _: _Plan, op: Product, operands: WithWinners) -> Array:
    matrices, values = Matrices(kernels, operands), op.factors(operands)["per_segment"]
    arrays = {"cotangents": matrices.of(values), "winners": matrices.of(operands.winners)}
    if kernels.platform == "cuda":  # The CPU's kernel sorts the rows by their source itself.
        by_source, row_numbers = sorted_by_ids(kernels, reversed_links(operands))
        matrices = Matrices(kernels, WithWinners.of(by_source, winners=operands.winners))
        arrays["row_numbers"] = matrices.of(row_numbers, (1,) * len(matrices.features))
    results = {"gradient": (op.unsummed_shape(operands), values.dtype)}
    return matrices.call("segment_spread_to_winners", arrays, results, {})["gradient"]


def _in_plain_jax(
    context: LoweringContext, plan: _Plan, op: Product, operands: WithWinners
) -> Array:
    axis, rows, winners = operands.axis, operands.data_rows, operands.winners
    if (values := operands.per_segment) is None:
        return indexing.gather_or_fill(operands.data, membership.sources(operands, winners), axis)
    if plan.method == "look up":
        # A dropped row is no segment's winner, so clamping its id to any segment is harmless.
        ids = membership.given_ids(operands)
        winners, values = (indexing.gather(x, ids, axis) for x in (winners, values))
        won = winners == lax.broadcasted_iota(winners.dtype, operands.shape, axis)
        return jnp.where(won, values, jnp.zeros((), values.dtype))

    # Where several columns or batch entries share the data, building a gradient for each only to
    # sum them would be wasteful. So their winners are scattered together, as one long column.
    shape = operands.shape_with(operands.num_segments)
    summed = [len(shape) + d for d in op.summed_axes]

    def joined(x: Array) -> Array:
        axes, first = sorted([*summed, axis]), axis - sum(d < axis for d in summed)
        x = jnp.broadcast_to(x, [shape[d] if d in axes else n for d, n in enumerate(x.shape)])
        x = jnp.moveaxis(x, axes, range(first, first + len(axes)))
        return lax.expand_dims(lax.collapse(x, first, first + len(axes)), summed)

    values = joined(jnp.broadcast_to(values, shape))
    sources = joined(membership.sources(operands, winners))
    if plan.method == "scatter":
        return indexing.scatter(lax.scatter_add, values, sources, axis, rows)
    terms = Operands(axis=axis, num_segments=rows, data=values, ids=sources)
    return compute(context, Product("per_segment", values.dtype, op.implementation), terms)


_winners_p = product_primitive("segment_winners", _compute)
