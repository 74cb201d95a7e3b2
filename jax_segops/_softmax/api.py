"""The public softmax, and its logarithms."""

from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.arguments import Implementation
from jax_segops._grouping.request import Mode, OutSharding, check_request
from jax_segops._softmax import call


def segment_softmax(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes a softmax over each segment, without overflow.

    An element that takes no part gets 0, and so does each element of a segment that holds only
    -inf. Their gradients are 0 too, so edges can be padded with ids that are out of range. A NaN or
    +inf makes its own segment NaN, and no other. The arguments are those of `segment_argmax`.

    Returns:
        Each element's share of its segment, with the shape and the dtype of `data`. Integers and
        bools become floats, as in `jax.nn.softmax`.

    Examples:
        >>> segment_softmax(jnp.array([1.0, 1.0, 5.0, 0.0]), jnp.array([0, 0, 1, 3]), 3).tolist()
        [0.5, 0.5, 1.0, 0.0]
    """
    request = check_request(data, segment_ids, num_segments, offsets, lengths, axis, where, mode)
    return call.segment_softmax(request, out_sharding, arguments.implementation(implementation))


def segment_log_softmax(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes the logarithm of `segment_softmax`, and is right also where a share underflows.

    An element that takes no part gets -inf with a zero gradient, and so does each element of a
    segment that holds only -inf.

    Examples:
        >>> segment_log_softmax(jnp.array([0.0, -120.0, 5.0]), jnp.array([0, 0, 3]), 1).tolist()
        [0.0, -120.0, -inf]
    """
    request = check_request(data, segment_ids, num_segments, offsets, lengths, axis, where, mode)
    return call.segment_log_softmax(request, out_sharding, arguments.implementation(implementation))


def segment_logsumexp(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Computes the logarithm of each segment's sum of exponentials, without overflow or underflow.

    An empty segment, or one of only -inf, gives -inf with a zero gradient. A NaN or +inf becomes
    the result of its own segment. The arguments and the dtype are those of `segment_softmax`.

    Returns:
        An array shaped as `data`, with `num_segments` along `axis`.

    Examples:
        >>> segment_logsumexp(jnp.array([1000.0, 0.0, -1000.0]), jnp.array([0, 0, 1]), 3).tolist()
        [1000.0, -1000.0, -inf]
    """
    request = check_request(data, segment_ids, num_segments, offsets, lengths, axis, where, mode)
    return call.segment_logsumexp(request, out_sharding, arguments.implementation(implementation))
