"""The public functions that order each segment, or a whole axis."""

from dataclasses import replace

from jax import Array
from jax.typing import ArrayLike

from jax_segops._core import arguments
from jax_segops._core.arguments import Implementation
from jax_segops._grouping.request import Mode, OutSharding, check_request, integers
from jax_segops._order import call
from jax_segops._order.operation import Order, TopK


def segment_top_k(
    data: ArrayLike,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    k: int,
    largest: bool = True,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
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
            as in `segment_max` or `segment_min`. The indices are padded with `data.shape[axis]`,
            or `len(take)` with `take`.
        take: As in `segment_argmax`, but the rows taken are built.

    Returns:
        `(values, indices)`, each shaped as `data` with `(num_segments, k)` in place of `axis`.

    Examples:
        >>> data, ids = jnp.array([3.0, 9.0, 9.0, 1.0]), jnp.array([0, 0, 0, 1])
        >>> values, indices = segment_top_k(data, ids, 2, k=2)
        >>> values.tolist(), indices.tolist()
        ([[9.0, 9.0], [1.0, -inf]], [[1, 2], [3, 4]])
    """
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, axis, where, mode, take
    )
    op = TopK.checked(skip_nan, implementation, smallest=not arguments.flag("largest", largest))
    return call.top_k(request, op, k, fill_value, out_sharding)


def segment_rank(
    data: ArrayLike | None,
    segment_ids: ArrayLike | None = None,
    num_segments: int | None = None,
    *,
    largest: bool = True,
    offsets: ArrayLike | None = None,
    lengths: ArrayLike | None = None,
    take: ArrayLike | None = None,
    axis: int | None = 0,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    mode: Mode = None,
    out_sharding: OutSharding = None,
    implementation: Implementation = None,
) -> Array:
    """Counts, for each element, how many elements of its segment are ordered before it.

    The order and the other arguments are those of `segment_top_k`. The cost depends on the number
    of rows, however large `num_segments` is.

    Args:
        data: The values, or None to rank by position alone. With None, `segment_ids` is required.
        axis: The axis along which elements compete. With None, all elements do, in row-major order,
            and `segment_ids` and `where` broadcast to the shape of `data` as in NumPy.
        fill_value: The rank of an element that is dropped or masked out, an integer that may be
            traced. The default is 2**31 - 1, which `rank < limit` and `mode="drop"` leave out, but
            which wraps around if you add to it.

    Returns:
        Ranks that start at 0, in JAX's default integer type. They have the shape of `data`, or of
        the ids if `data` is None. With `take`, they have that of the rows taken.

    Examples:
        >>> data, ids = jnp.array([3.0, 9.0, 9.0, 1.0]), jnp.array([0, 0, 0, 1])
        >>> segment_rank(data, ids, 2).tolist()
        [2, 0, 1, 0]
        >>> segment_rank(None, ids, 2, where=data > 1).tolist()
        [0, 1, 2, 2147483647]
        >>> segment_rank(None, jnp.array([[0, 1], [1, 9]]), 2, axis=None, fill_value=-1).tolist()
        [[0, 0], [1, -1]]
    """
    op = Order.checked(skip_nan, implementation, smallest=not arguments.flag("largest", largest))
    name, along = "data", 0 if axis is None else axis
    if data is None:
        if segment_ids is None:
            raise TypeError("segment_ids must be given if data is None, since they give the shape.")
        if take is not None:
            raise TypeError("take needs data to take from, but data is None. Leave take out.")
        name, data = "segment_ids", integers("segment_ids", segment_ids)
        op = replace(op, by_position=True)
    request = check_request(
        data, segment_ids, num_segments, offsets, lengths, along, where, mode, take, data_name=name
    )
    return call.rank(request, op, fill_value, out_sharding, flatten=axis is None)


def top_k(
    operand: ArrayLike,
    k: int,
    *,
    axis: int = -1,
    is_stable: bool = True,
    largest: bool = True,
    where: ArrayLike | None = None,
    skip_nan: bool = False,
    fill_value: ArrayLike | None = None,
    implementation: Implementation = None,
) -> tuple[Array, Array]:
    """Finds the `k` largest elements along an axis, and their positions, as `jax.lax.top_k` does.

    It is `segment_top_k` with the whole axis as one segment, and has the same order: all NaNs come
    first, and equal values, such as -0.0 and 0.0, are in order of position. Arguments that are not
    listed below mean the same as there.

    Args:
        operand: Bools, integers or real floats, with at least one axis.
        k: The static number of results. It may be 0, or exceed the axis.
        is_stable: Accepted as in `jax.lax.top_k`, and not needed: ties always keep their order.
        where: Bools that broadcast to `operand` as in NumPy. Elements are ignored where it is
            false.

    Returns:
        `(values, indices)`, each shaped as `operand` with `k` along `axis`. If fewer than `k`
        elements take part, the values are padded with `fill_value` and the indices with
        `operand.shape[axis]`.

    Examples:
        >>> distances = jnp.array([[0.0, 3.0, 1.0], [3.0, 0.0, 2.0]])
        >>> values, indices = top_k(distances, 2, largest=False, where=distances > 0)
        >>> values.tolist(), indices.tolist()
        ([[1.0, 3.0], [2.0, 3.0]], [[2, 1], [2, 0]])
    """
    request = check_request(
        operand,
        segment_ids=None,
        num_segments=None,
        offsets=call.WHOLE_AXIS,
        lengths=None,
        axis=axis,
        where=where,
        mode=None,
        data_name="operand",
    )
    op = TopK.checked(skip_nan, implementation, smallest=not arguments.flag("largest", largest))
    return call.dense_top_k(request, op, k, fill_value)
