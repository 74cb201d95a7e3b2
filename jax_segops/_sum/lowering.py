"""Computes the primitive, once the platform and the devices are known."""

import functools
import math

import jax.numpy as jnp
from jax import Array, lax

from jax_segops._core.lowering import LoweringContext
from jax_segops._core.unstable import max_dim
from jax_segops._dispatch import KernelFit, choose
from jax_segops._ffi import Kernels
from jax_segops._grouping.matrices import width_of
from jax_segops._sum import blocks, costs, kernel, plain
from jax_segops._sum.operation import Factors, Product, Result


def product(context: LoweringContext, op: Product, factors: Factors[Array]) -> Result[Array]:
    op, factors = blocks.own_shard(op, factors)
    if 0 in (*factors.shape(op), op.data_rows, op.summation.num_segments):
        result = jnp.zeros(factors.result_shape(op), op.dtype)
    else:
        multiply = functools.partial(_on_one_device, context)
        size = op.summation.bucket_size
        if op.result == "sums" and size is not None and max_dim(factors.rows(op), size) != size:
            result = blocks.in_buckets(multiply, size, op, factors)
        else:
            result = multiply(op, factors)

    # A device has only part of a sum if the sum runs along a sharded axis.
    shards = () if factors.result_has_rows(op) else op.row_shards
    for axis in range(-op.summed_axes, 0):
        shards += context.mesh_axes("sums", axis)
    return Result(lax.psum(result, shards) if shards else result)


def _on_one_device(context: LoweringContext, op: Product, factors: Factors[Array]) -> Array:
    shape, rows = factors.shape(op), factors.rows(op)
    count = context.row_blocks(rows)
    # Each block of rows gets a full-size copy of the sums, so split the rows only if these together
    # are no larger than the input.
    blocks_pay = count == 1 or (
        not context.is_symbolic and count * op.summation.num_segments <= rows
    )
    unsplit = [getattr(factors, name) for name in factors.without_row_axis()]
    fit = KernelFit(
        kernel.NAMES[op.result],
        platforms=("cpu",),
        is_supported=kernel.is_supported(op, factors),
        pays=lambda: costs.kernel_pays(op, factors),
        # XLA would gather sharded features for a kernel. With `take` that is still cheaper than
        # plain JAX, which builds all the rows taken.
        can_split=blocks_pay and (factors.take is not None or width_of(shape, op.axis) == 1),
        shares_operands=any(
            x is not None and math.prod(x.shape[: op.axis]) != math.prod(shape[: op.axis])
            for x in unsplit
        ),
    )

    def with_kernels(kernels: Kernels, op: Product, factors: Factors[Array]) -> Array:
        multiply = functools.partial(kernel.product, kernels)
        is_split = blocks_pay and kernels.partitionable
        return blocks.in_blocks(multiply, count if is_split else 1, op, factors)

    implementation = op.summation.implementation
    return choose(context, implementation, fit, with_kernels, plain.product)(op, factors)
