"""The public functions that add up each segment."""

from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.arguments import Implementation
from jax_segops._grouping.request import Mode, OutSharding, check_request, with_fill_value
from jax_segops._sum import call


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

    With `take` and `weights`, it is the product of a sparse matrix with `data`. The CPU kernels
    then build no array of the rows taken, in the forward pass or in the backward pass. A row that
    takes no part adds nothing to the result or to a gradient, even if it holds a NaN.

    However long a segment is, a float32 sum is within 1e-4 of the sum of its terms' magnitudes.
    Narrower floats add up in float32. Arguments that are not listed below mean the same as in
    `segment_argmax`.

    Args:
        data: Integers, whose sums wrap around, or real or complex floats.

    Returns:
        The sums, and 0 for an empty segment. The shape is that of `data`, with `num_segments` along
        `axis`. The dtype is that of `data`, or of `weights * data`.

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
    return call.segment_sum(request, out_sharding, arguments.implementation(implementation))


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

    Weights multiply the elements, and do not change the count. The other arguments are those of
    `segment_sum`, and `data` may also be bools.

    Args:
        fill_value: The value for an empty segment, a scalar that may be traced. The default is 0.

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
    request = with_fill_value(request, fill_value, call.mean_dtype(request.dtype))
    return call.segment_mean(request, out_sharding, arguments.implementation(implementation))
