"""Computes the primitives, once the platform and the devices are known."""

import functools

import numpy as np
from jax import Array

from jax_segops._core import ordering
from jax_segops._core.lowering import LoweringContext
from jax_segops._dispatch import KernelFit, choose
from jax_segops._extremum import costs, gradient, kernel, plain, sharding
from jax_segops._extremum.operation import (
    Derivative,
    DerivativeOp,
    DerivativeOperands,
    Reduction,
    Winners,
)
from jax_segops._ffi import Kernels
from jax_segops._grouping import membership
from jax_segops._grouping.matrices import varies_in_row, width_of
from jax_segops._grouping.operands import Operands


def reduce(context: LoweringContext, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
    rows = operands.rows(op)
    blocks = context.row_blocks(rows)
    # Each block of rows needs a full-size partial result, so split the rows only if these together
    # are no larger than the input.
    blocks_pay = blocks == 1 or (not context.is_symbolic and blocks * op.num_segments <= rows)
    has_features = width_of(operands.shape(op), op.axis) != 1
    fit = KernelFit(
        "segment_reduce",
        pays=lambda: costs.kernel_pays(context.platform, op, operands),
        # XLA would gather sharded features for a kernel. With `take` that is still cheaper than
        # plain JAX, which builds all the rows taken.
        can_split=blocks_pay and (operands.take is not None or not has_features),
        shares_operands=operands.is_costly_to_broadcast(op, operands.shape(op)[: op.axis]),
    )

    def with_kernels(kernels: Kernels, op: Reduction, operands: Operands[Array]) -> Winners[Array]:
        if operands.weights is not None and not kernel.applies_weights(kernels, op, operands):
            operands = membership.with_rows_built(op, operands)
        count = blocks if blocks_pay and kernels.partitionable else 1
        return sharding.reduce_blocks(
            functools.partial(kernel.reduce, kernels), count, op, operands
        )

    # Plain JAX can pack a value and its row into one 64-bit key. It does not for large calls with
    # features on a CPU, which scatters wide rows faster in 32 bits, or on a TPU, which has no
    # native 64-bit integers.
    is_small = not context.is_symbolic and costs.is_small(op, operands)
    pack_keys = context.platform == "cuda" or (
        context.platform == "cpu" and (is_small or not has_features)
    )
    in_plain_jax = functools.partial(plain.reduce, pack_keys=pack_keys, is_small=is_small)
    local = choose(context, op.implementation, fit, with_kernels, in_plain_jax)
    shards = context.mesh_axes(operands.row_operand(), op.axis)
    return sharding.reduce_shards(local, shards, op, operands)


def take_winners(
    context: LoweringContext, op: DerivativeOp, operands: DerivativeOperands[Array]
) -> Derivative[Array]:
    shards = op.data_shards if operands.take is None else context.mesh_axes("take", op.axis)
    return Derivative(sharding.take_from_shards(shards, op, operands))


def put_winners(
    context: LoweringContext, op: DerivativeOp, operands: DerivativeOperands[Array]
) -> Derivative[Array]:
    dtype = operands.x.dtype
    has_segments = operands.ids is not None or operands.offsets is not None
    if operands.take is not None or not has_segments:
        # In this case one row can receive many cotangents, so sum them in at least float32.
        operands = operands._replace(
            x=operands.x.astype(dtype if dtype.itemsize >= 4 else np.float32)
        )
    fit = KernelFit(
        "segment_gradient",
        platforms=("cpu",),
        is_supported=has_segments
        and not any(varies_in_row(x, op.axis) for x in (operands.ids, operands.offsets))
        and ordering.widen(operands.x).dtype == operands.x.dtype
        # Auto axes may shard the rows, which XLA would gather for a kernel.
        and context.auto_devices == 1,
        pays=lambda: costs.gradient_kernel_pays(op, operands),
    )
    local = choose(context, op.implementation, fit, kernel.put_winners, gradient.put_winners)
    shards = op.data_shards if operands.take is None else context.mesh_axes("take", op.axis)
    return Derivative(sharding.put_into_shards(local, shards, op, operands).astype(dtype))
