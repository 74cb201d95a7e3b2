"""The public functions that are built on sums alone."""

import functools
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout
from jax_segops._core.arguments import Implementation, Mode, OutSharding
from jax_segops._core.shapes import DType
from jax_segops._grouping import membership
from jax_segops._grouping.operands import Operands
from jax_segops._grouping.request import (
    Request,
    as_operands,
    check_request,
    compiled,
    product_dtype,
)
from jax_segops._sum.primitive import add_up, count, dot

_Function = Callable[[Request[Array], Implementation], Array]


@arguments.quick_when_eager
def segment_sum(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: int | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Adds up each segment, as `jax.ops.segment_sum` does.

    With `take` and `weights`, it is the product of a sparse matrix with `data`. However long a
    segment is, a float32 sum is within 1e-4 of the sum of its terms' magnitudes.

    Args:
        data: Integers, whose sums wrap around, or real or complex floats, which add up in at least
            float32. A scalar or a length of 1 is repeated to fit the ids.
        ...: As in `segment_argmax`.

    Returns:
        The sums, and 0 for an empty segment. They have the shape and the dtype of `data`, or of
        `weights * data`, with `num_segments` along `axis`.

    Examples:
        >>> nodes, senders, receivers = jnp.array([1.0, 10.0]), jnp.array([0, 1]), jnp.array([1, 1])
        >>> segment_sum(nodes, receivers, 2, take=senders, weights=jnp.array([2.0, 3.0])).tolist()
        [0.0, 32.0]
        >>> segment_sum(jnp.arange(5), lengths=jnp.array([2, 0, 3])).tolist()
        [1, 0, 9]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take, weights
    )
    arguments.bucket_size(bucket_size)
    return _segment_sum(request, out_sharding, arguments.implementation(implementation))


@arguments.quick_when_eager
def segment_mean(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
    bucket_size: int | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> Array:
    """Divides each segment's sum by the number of elements that took part in it.

    Weights multiply the elements, and do not change the count.

    Args:
        data: Numbers or bools. A scalar or a length of 1 is repeated to fit the ids.
        fill_value: The value for an empty segment, a scalar that may be traced. The default is 0.
        ...: As in `segment_argmax`.

    Returns:
        The means, in the dtype that `jnp.mean` gives.

    Examples:
        >>> segment_mean(jnp.array([1, 2, 6]), jnp.array([0, 0, 2]), 3).tolist()
        [1.5, 0.0, 6.0]
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take, weights
    )
    arguments.bucket_size(bucket_size)
    request = request.with_fill(fill_value, mean_dtype(request.dtype))
    return _segment_mean(request, out_sharding, arguments.implementation(implementation))


@arguments.quick_when_eager
def segment_dot(
    queries: ArrayLike,
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes each row's dot product with its segment's query, such as the score of each edge.

    It is `(queries[segment_ids] * data[take]).sum(-1)`, but the CPU kernels build neither factor,
    in the forward pass or in the backward pass. A row that takes no part gives 0.

    Args:
        queries: Numbers with a row for each segment along `axis`. They have the rank and the last
            axis of `data`, and broadcast against it along the axes in between.
        data: Numbers with at least one axis after `axis`.
        ...: As in `segment_argmax`.

    Returns:
        One number for each row and head: `[N, heads, F]` inputs give `[E, heads]`. The dtype is
        that of `queries * data`.

    Examples:
        >>> nodes, senders = jnp.array([[1.0, 2.0], [3.0, 4.0]]), jnp.array([0, 1, 0])
        >>> segment_dot(nodes, nodes, jnp.array([1, 1, 9]), take=senders).tolist()
        [11.0, 25.0, 0.0]
    """
    queries, like = arguments.array("queries", queries)
    data, data_type = arguments.array("data", data)
    if data_type.ndim == 0:
        raise ValueError("data must have an axis of rows and one of features, got a scalar.")
    if like.ndim != data_type.ndim or like.shape[-1:] != data_type.shape[-1:]:
        raise ValueError(
            f"queries must have the rank and the last axis of data, of shape {data_type.shape}; "
            f"got shape {like.shape}."
        )
    axis = arguments.axis(axis, "data", data_type.shape)
    if axis == like.ndim - 1:
        raise ValueError(
            f"axis must not be the last axis of data, which the dot product adds up; got {axis} "
            f"for shape {data_type.shape}. For single values, append an axis to queries and data."
        )
    if any(
        m != n and 1 not in (m, n)
        for m, n in zip(like.shape[axis + 1 :], data_type.shape[axis + 1 :], strict=True)
    ):
        raise ValueError(
            f"queries must broadcast against data, of shape {data_type.shape}, after axis; got "
            f"shape {like.shape}."
        )
    count = None if segment_ids is None else like.shape[axis]
    request = check_request(data, segment_ids, count, offsets, lengths, axis, where, mode, take)
    if request.num_segments != like.shape[axis]:
        raise ValueError(
            f"queries must have a row for each of the {request.num_segments} segments along axis, "
            f"got shape {like.shape}."
        )
    request = replace(request, queries=queries, dtype=product_dtype(data, "queries", queries))
    return _segment_dot(request, out_sharding, arguments.implementation(implementation))


def _keeping_only_inputs(function: _Function) -> _Function:
    """Makes the backward pass reshape and convert the arrays again, instead of keeping the copies.

    Under an eager `grad`, such copies would count as results, and a NaN in their padding would trip
    `jax_debug_nans`. The `jit` keeps them inside one program. With a single factor there is no
    need, since the backward pass then uses no floats of the forward pass.
    """

    @functools.wraps(function)
    def run(request: Request[Array], implementation: Implementation) -> Array:
        def compute(request: Request[Array]) -> Array:
            return function(request, implementation)

        if request.weights is None and request.queries is None:
            return compute(request)
        result: Array = jax.jit(jax.checkpoint(compute, prevent_cse=False))(request)
        return result

    return run


@compiled
@_keeping_only_inputs
def _segment_sum(request: Request[Array], implementation: Implementation) -> Array:
    if request.dtype == np.bool_:
        raise TypeError("data must be numbers, got dtype bool. To count, use astype(int).")
    return _weighted_sums(request, as_operands(request), implementation).astype(request.dtype)


def _weighted_sums(
    request: Request[Array], operands: Operands[Array], how: Implementation
) -> Array:
    """A single row of weights multiplies the sums, so that it need not be repeated for each row."""
    row, axis = request.weights, request.axis
    if (
        row is None
        or request.data.ndim == 0
        or row.shape[axis : axis + 1] != (1,)
        or operands.rows == 1
    ):
        return add_up(operands, how)
    unweighted = replace(operands, weights=None)
    sums = add_up(unweighted, how)
    row = lax.expand_dims(row.astype(request.dtype).astype(sums.dtype), range(row.ndim, sums.ndim))
    arrays = {"sums": sums, "is_used": count(unweighted, how) > 0, "row": row}
    sums, is_used, row = layout.align(arrays, axis, whole=arrays).values()
    # An empty segment stays 0, even if a weight is NaN.
    return membership.weighted(sums, jnp.where(is_used, row, jnp.zeros((), row.dtype)))


@compiled
@_keeping_only_inputs
def _segment_dot(request: Request[Array], implementation: Implementation) -> Array:
    if request.dtype == np.bool_:
        raise TypeError("queries or data must be numbers, got two bools. Use astype(int).")
    return dot(as_operands(request), implementation).squeeze(-1).astype(request.dtype)


@functools.cache
def mean_dtype(dtype: DType) -> DType:
    mean: Array = jax.eval_shape(jnp.mean, jax.ShapeDtypeStruct((1,), dtype))
    return mean.dtype


def real_mean_dtype(dtype: DType) -> DType:
    if dtype.kind == "c":
        raise TypeError(f"data must be real numbers, got dtype {dtype}. Pass data.real.")
    return mean_dtype(dtype)


@compiled
@_keeping_only_inputs
def _segment_mean(request: Request[Array], implementation: Implementation) -> Array:
    operands, dtype = as_operands(request), mean_dtype(request.dtype)
    sums = _weighted_sums(
        request, replace(operands, data=operands.data.astype(dtype)), implementation
    )
    counts = count(operands, implementation)
    return filled(request, sums / jnp.maximum(counts, 1).astype(sums.dtype), counts > 0)


def filled(request: Request[Array], results: Array, is_defined: Array) -> Array:
    """Rounds to a mean's type only at the end, so that the fill's gradient adds up accurately."""
    dtype = mean_dtype(request.dtype)
    fill = jnp.zeros((), dtype) if request.fill is None else request.fill.astype(dtype)
    return jnp.where(is_defined, results, fill.astype(results.dtype)).astype(dtype)
