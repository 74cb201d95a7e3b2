"""Computes the primitive, once the platform and the devices are known."""

import functools
from dataclasses import replace

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core import ordering
from jax_segops._core.broadcasting import sum_dtype
from jax_segops._core.lowering import LoweringContext
from jax_segops._core.shapes import present
from jax_segops._dispatch import KernelFit, choose
from jax_segops._ffi import Kernels
from jax_segops._grouping import blocks
from jax_segops._grouping.operands import Operands, with_axis_at
from jax_segops._sum import costs, cuda_kernel, kernel, plain, winners
from jax_segops._sum.operation import Product


def product(context: LoweringContext, op: Product, operands: Operands[Array]) -> Array:
    if shards := blocks.row_shards(context, operands):
        operands, _ = blocks.own_shard(shards, operands)
    if 0 in (*operands.shape, operands.data_rows, operands.num_segments):
        result = jnp.zeros(op.result_shape(operands), op.dtype)
    elif operands.winners is None:
        result = _of_all_rows(context, op, operands)
    elif op.result == "per_segment":
        result = winners.look_up(operands, operands.winners)
    else:
        result = _to_winners(context, op, operands, operands.winners)
    for axis in reversed(op.summed_axes):
        # XLA adds up one long axis accurately, but not several at once. The barrier keeps it from
        # merging this sum with the next.
        if result.shape[axis] != 1:
            result = lax.optimization_barrier(result.sum(axis, result.dtype, keepdims=True))

    # A device has only part of a sum if the sum runs along a sharded axis.
    shards = () if op.result_has_rows(operands) else shards
    for axis in op.summed_axes:
        shards += max(context.mesh_axes(name, axis) for name in context.operand_types)
    result = lax.psum(result, shards) if shards else result
    return jnp.broadcast_to(result.astype(op.dtype), op.result_shape(operands))


def _of_all_rows(context: LoweringContext, op: Product, operands: Operands[Array]) -> Array:
    # On a GPU even a small sum needs the kernel, because XLA's scatter adds in no fixed order.
    on_gpu = context.platform == "cuda"
    native = cuda_kernel if on_gpu else kernel
    fit = replace(
        blocks.fit_under_auto_axes(context, kernel.NAMES[op.result], operands),
        is_supported=native.is_supported(op, operands),
        pays=lambda: on_gpu or costs.kernel_pays(op, operands),
    )

    def with_kernels(kernels: Kernels, op: Product, operands: Operands[Array]) -> Array:
        # The kernels group whole rows, so columns that are grouped differently become a batch.
        axis, grouping = operands.axis, present([operands.ids, operands.offsets, operands.mask])
        last = max((d for x in grouping for d, size in enumerate(x.shape) if size != 1), default=0)
        if last > axis:
            return jnp.moveaxis(with_kernels(kernels, op, with_axis_at(last, operands)), last, axis)
        count = blocks.count_for(context, kernels, operands)
        split = operands if count == 1 else blocks.split_into_blocks(count, operands)[0]
        parts: Array = native.product(kernels, op, split)
        if count == 1:
            return parts
        if op.result_has_rows(operands):
            return lax.collapse(parts, axis, axis + 2)
        return parts.sum(axis, op.dtype)

    return choose(context, op.implementation, fit, with_kernels, plain.product)(op, operands)


def _to_winners(
    context: LoweringContext, op: Product, operands: Operands[Array], winning_rows: Array
) -> Array:
    values = op.factors(operands)["per_segment"]
    if operands.take is not None or op.summed_axes or not operands.has_segments:
        # One row can then receive many values, so add them up in at least float32.
        values = values.astype(sum_dtype(values.dtype))
    on_gpu = context.platform == "cuda"
    fit = KernelFit(
        "segment_gradient",
        is_supported=operands.has_segments
        and (operands.take is not None or not on_gpu)
        and not op.summed_axes
        and not operands.varies_in_row(operands.ids, operands.offsets)
        and ordering.widen(values).dtype == values.dtype
        # Auto axes may shard the rows, which XLA would gather for a kernel.
        and context.auto_devices == 1,
        pays=lambda: on_gpu or costs.winners_kernel_pays(operands),
    )
    a_sum = Product("per_segment", values.dtype, op.implementation)
    in_plain_jax = functools.partial(
        winners.put_back, functools.partial(_of_all_rows, context, a_sum), on_gpu=on_gpu
    )
    native = cuda_kernel.put_back if on_gpu else kernel.put_back
    put_back = choose(context, op.implementation, fit, native, in_plain_jax)
    return put_back(op, replace(operands, per_segment=values), winning_rows)
