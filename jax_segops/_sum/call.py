"""Checks a public function's arguments, and composes its result from sums."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jax_segops._core import arguments, layout, ordering
from jax_segops._core.shapes import DType, replace
from jax_segops._grouping.matrices import sum_dtype
from jax_segops._grouping.operands import Arrays, Operands, as_operands
from jax_segops._grouping.request import OutSharding, Request, check_grouping, finished
from jax_segops._sum import softmax
from jax_segops._sum.operation import Summation
from jax_segops._sum.totals import add_up


def _check(request: Request) -> tuple[Summation, DType, Arrays]:
    axis, num_segments, clip_ids, bucket_size, dtype, arrays = check_grouping(request, "data")
    if bucket_size is not None and bucket_size < 1:
        raise ValueError(f"bucket_size must be positive or None, got {bucket_size}.")
    implementation = arguments.implementation(request.implementation)
    return Summation(axis, num_segments, clip_ids, bucket_size, implementation), dtype, arrays


def segment_sum(request: Request) -> Array:
    op, dtype, arrays = _check(request)
    if dtype == np.bool_:
        raise TypeError("data must be numbers, got dtype bool. To count, use astype(int).")
    return _sum(arrays, op, request.out_sharding)


def _keeping_only_inputs(function: Callable[..., Array]) -> Callable[..., Array]:
    """Makes the backward pass reshape and convert the arrays again, instead of keeping the copies.

    Under an eager `grad`, such copies would count as results, and a NaN in their padding would trip
    `jax_debug_nans`. The `jit` keeps them inside one program. Without weights there is no need,
    since the backward pass then uses no floats of the forward pass.
    """

    @functools.wraps(function)
    def run(arrays: Arrays, op: Summation, out_sharding: OutSharding) -> Array:
        compute: Callable[[Arrays], Array] = functools.partial(
            function, op=op, out_sharding=out_sharding
        )
        if arrays.weights is not None:
            compute = jax.jit(jax.checkpoint(compute, prevent_cse=False))
        result: Array = compute(arrays)
        return result

    return run


@arguments.always_jitted
@_keeping_only_inputs
def _sum(arrays: Arrays, op: Summation, out_sharding: OutSharding) -> Array:
    operands = as_operands(op, arrays)
    return finished(add_up(op, operands).astype(operands.data.dtype), out_sharding)


@functools.cache
def _mean_dtype(dtype: DType) -> DType:
    mean: Array = jax.eval_shape(jnp.mean, jax.ShapeDtypeStruct((1,), dtype))
    return mean.dtype


def segment_mean(request: Request) -> Array:
    op, dtype, arrays = _check(request)
    if request.fill_value is not None:
        arrays = arrays.with_fill(arguments.fill_value(request.fill_value, _mean_dtype(dtype)))
    return _mean(arrays, op, request.out_sharding)


@arguments.always_jitted
@_keeping_only_inputs
def _mean(arrays: Arrays, op: Summation, out_sharding: OutSharding) -> Array:
    operands = as_operands(op, arrays._replace(fill=None))
    dtype = _mean_dtype(operands.data.dtype)
    sums = add_up(op, operands._replace(data=operands.data.astype(dtype)))
    counts = _count(op, operands)
    means = (sums / jnp.maximum(counts, 1).astype(sums.dtype)).astype(dtype)
    if arrays.fill is not None:
        means = jnp.where(counts == 0, arrays.fill.astype(dtype), means)
    return finished(means, out_sharding)


def _count(op: Summation, operands: Operands[Array]) -> Array:
    """How many elements take part in each segment. It broadcasts to the shape of the sums."""
    data = operands.data
    ones = jnp.ones(replace((1,) * data.ndim, op.axis, data.shape[op.axis]), np.int32)
    operands = operands._replace(data=ones, weights=None)
    operands = layout.align(operands, op.axis, whole=operands.without_row_axis())
    return add_up(op._replace(bucket_size=None), operands)


def segment_softmax(request: Request) -> Array:
    op, dtype, arrays = _check(request)
    if not ordering.is_float(dtype):
        raise TypeError(f"data must be real floats, got dtype {dtype}. Use astype(float).")
    return _softmax(arrays, op, request.out_sharding)


@arguments.always_jitted
def _softmax(arrays: Arrays, op: Summation, out_sharding: OutSharding) -> Array:
    operands = as_operands(op, arrays, offers_take=False)
    dtype = operands.data.dtype
    shares = softmax.softmax(op, operands._replace(data=operands.data.astype(sum_dtype(dtype))))
    return finished(shares.astype(dtype), out_sharding)
