"""The primitive with its rules and its kernel, and the ways in which other operations call it."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import ordering
from jax_segops._core.arguments import Implementation
from jax_segops._core.ordering import sum_dtype
from jax_segops._core.primitive import LoweringContext, NamedPrimitive
from jax_segops._core.shapes import DType, ShapedArray, present
from jax_segops._dispatch import Kernels
from jax_segops._extremum import plain
from jax_segops._extremum.plan import Reduction, ReductionPlan, Winners, plan
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import Matrices
from jax_segops._grouping.operands import Operands, batch, result_type
from jax_segops._grouping.restating import Blocks, Ways, cut, own_shard
from jax_segops._sum.primitive import spread
from jax_segops._sum.winners import at_winners

_Op = TypeVar("_Op", bound=Reduction)


def _lower(context: LoweringContext, op: Reduction, operands: Operands[Array]) -> Winners:
    run = functools.partial(Ways(plan, _with_kernels, plain.reduce).run, context)
    return _best_of_blocks(run, op, own_shard(context, operands))


def _with_kernels(
    kernels: Kernels, plan: ReductionPlan, op: Reduction, operands: Operands[Array]
) -> Winners:
    run = functools.partial(call_kernel, kernels, only_if_fewer_atomics=plan.only_if_fewer_atomics)
    return _best_of_blocks(run, op, cut(plan.blocks, operands))


def call_kernel(
    kernels: Kernels, op: Reduction, operands: Operands[Array], **options: int
) -> Winners:
    shape = operands.shape_with(operands.num_segments)
    if operands.varies_in_row(operands.borders):
        operands = membership.with_ids(operands, membership.given_ids(operands))
    if not ordering.is_usual(operands.data.dtype):
        widened = replace(operands, data=ordering.widen(operands.data), fill=None)
        found = call_kernel(kernels, op.keeping(values=False), widened)
        return plain.winners_at(op, operands, jnp.broadcast_to(found["indices"], shape))
    matrices = Matrices(kernels, operands)
    return matrices.call(
        "segment_extremum",
        matrices.of_operands("data", "weights", "fill"),
        op.wanted((shape, op.index_dtype), (shape, operands.data.dtype)),
        op.kernel_options | options,
    )


def _best_of_blocks(
    reduce: Callable[[Reduction, Operands[Array]], Winners],
    op: Reduction,
    blocks: Blocks[Operands[Array]],
) -> Winners:
    """Merges the blocks' winners: finds the best score, and then the first row that has it."""
    if blocks.total == 1:
        return reduce(op, blocks.operands)
    local, rows = (
        reduce(op.keeping(indices=True, values=True), blocks.operands),
        blocks.operands.rows,
    )
    found = local["indices"] < rows
    scores = jnp.where(found, ordering.score(local["values"], op.smallest), 0)
    is_best = found & (scores == blocks.reduce("max", scores))
    candidates = local["indices"] + jnp.asarray(blocks.first_row, op.index_dtype)
    candidates = jnp.where(is_best, candidates, blocks.total * rows)
    indices = blocks.reduce("min", candidates)
    # For an empty segment all blocks match here. That is harmless, as they hold the same value.
    bits = ordering.to_bits(local["values"]).astype(scores.dtype)
    bits = blocks.reduce("max", jnp.where(candidates == indices, bits, 0))
    winners = op.wanted(indices, ordering.from_bits(bits, local["values"].dtype))
    block_axis = () if blocks.shards else blocks.operands.axis - 1
    return {name: x.squeeze(block_axis) for name, x in winners.items()}


def winner_types(op: Reduction, operands: Operands[ShapedArray]) -> object:
    values = result_type(operands, operands.num_segments)
    return op.wanted(values.update(dtype=op.index_dtype), values)


def winners_jvp(
    find: Callable[[_Op], Winners], op: _Op, primals: Operands[Array], tangents: Operands[Array]
) -> tuple[Winners, Mapping[str, Array | None] | None]:
    """The tangent of a result is that of its winner."""
    if not op.with_values or not present([tangents.data, tangents.weights, tangents.fill]):
        return find(op), None
    winners = find(op.keeping(indices=True))
    indices, values = winners["indices"], winners["values"]

    def of_data(x: Array) -> Array:
        return at_winners(replace(primals, data=x), indices, op.implementation)

    def of_weights(x: Array) -> Array:
        return at_winners(replace(primals, data=x, take=None), indices, op.implementation)

    tangent = jnp.zeros_like(values) if tangents.data is None else of_data(tangents.data)
    if tangents.data is not None and primals.weights is not None:
        tangent *= of_weights(primals.weights)
    if tangents.weights is not None:
        tangent += of_weights(tangents.weights) * of_data(primals.data)
    if tangents.fill is not None:
        # In this type, the fill's gradient adds up accurately.
        fill, own = (x.astype(sum_dtype(values.dtype)) for x in (tangents.fill, tangent))
        tangent = jnp.where(indices == primals.rows, fill, own).astype(values.dtype)
    results = op.wanted(indices, values)
    return results, {name: tangent if name == "values" else None for name in results}


def drop_unused(op: _Op, used: Mapping[str, bool]) -> _Op:
    """Drops the results that nothing uses, since values without indices are much cheaper.

    Indices go unused after `stop_gradient`, for example, or when the caller ignores them.
    """
    return op.keeping(indices=used.get("indices", False), values=used.get("values", False))


reduce_p = NamedPrimitive("segment_extremum", winner_types, _lower)
reduce_p.def_batching(functools.partial(batch, reduce_p))
reduce_p.def_jvp(
    lambda op, primals, tangents: winners_jvp(
        lambda op: reduce_p.bind(op, primals), op, primals, tangents
    )
)
reduce_p.def_dead_code_rule(drop_unused)


def largest_of(operands: Operands[Array], how: Implementation) -> Array:
    """Each segment's maximum, as a constant without a derivative."""
    maximum = Reduction(implementation=how, with_indices=False)
    return reduce_p.bind(maximum, lax.stop_gradient(operands))["values"]


def shifted_integers(operands: Operands[Array], dtype: DType, how: Implementation) -> Array:
    """Each integer minus its segment's largest, as a float. The operands must have no `take`.

    Converting large integers would round their differences away, so this subtracts first. As
    unsigned numbers, the differences cannot overflow.
    """
    gaps = spread(operands, largest_of(operands, how), how) - operands.data
    return -ordering.to_bits(gaps).astype(dtype)
