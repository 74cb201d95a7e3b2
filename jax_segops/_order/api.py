"""The public functions that order each segment."""

from jax import Array
from jax.typing import ArrayLike

from jax_segops._core.arguments import Implementation
from jax_segops._grouping.request import Mode, OutSharding, Request
from jax_segops._order import call


def segment_top_k(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    k: int,
    largest: bool = True,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> tuple[Array, Array]:
    """Finds the `k` largest elements of each segment, and their positions.

    The order is that of `segment_argmax`: NaNs come first, then the values from best to worst, with
    ties in order of position. The gradient of each value goes to the element that it came from.
    Arguments that are not listed below mean the same as in `segment_argmax`.

    Args:
        k: The static number of results per segment. It may be 0, or exceed a segment's length.
        largest: If false, finds the smallest.
        fill_value: The padding for a segment with fewer than `k` elements, with the same default
            as in `segment_max` or `segment_min`. The indices are padded with `data.shape[axis]`.

    Returns:
        `(values, indices)`, each shaped as `data` with `(num_segments, k)` in place of `axis`.

    Examples:
        >>> data, ids = jnp.array([3.0, 9.0, 9.0, 1.0]), jnp.array([0, 0, 0, 1])
        >>> values, indices = segment_top_k(data, ids, 2, k=2)
        >>> values.tolist(), indices.tolist()
        ([[9.0, 9.0], [1.0, -inf]], [[1, 2], [3, 4]])
    """
    request = Request.among(locals())
    return call.top_k(request, k=k, largest=largest)


def segment_rank(
    data: ArrayLike | None,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    largest: bool = True,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    axis: int = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Counts, for each element, how many elements of its segment are ordered before it.

    The order and the other arguments are those of `segment_top_k`. The cost depends on the number
    of rows, however large `num_segments` is.

    Args:
        data: The values, or None to rank by position alone. With None, `segment_ids` is required.

    Returns:
        Ranks that start at 0, in JAX's default integer type. They have the shape of `data`, or of
        the ids if `data` is None. An element that is dropped or masked out gets 2**31 - 1, so that
        `rank < limit` and `mode="drop"` leave it out.

    Examples:
        >>> data, ids = jnp.array([3.0, 9.0, 9.0, 1.0]), jnp.array([0, 0, 0, 1])
        >>> segment_rank(data, ids, 2).tolist()
        [2, 0, 1, 0]
        >>> segment_rank(None, ids, 2, where=data > 1).tolist()
        [0, 1, 2, 2147483647]
    """
    request = Request.among(locals())
    return call.rank(request, largest=largest)
