"""The public functions that order each segment, or a whole axis."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout
from jax_segops._core.arguments import Implementation, Mode, OutSharding
from jax_segops._core.shapes import MAX_INT32, exceeds_int32, splice
from jax_segops._grouping.operands import aligned
from jax_segops._grouping.request import Request, as_operands, check_request, compiled, integers
from jax_segops._order.plan import NO_RANK, Order, TopK
from jax_segops._order.primitive import rank_p, top_k_p


@arguments.quick_when_eager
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

    Args:
        k: The static number of results per segment. It may be 0, or exceed a segment's length.
        largest: If false, the smallest come first, after any NaNs.
        take: 1-D integers. The call then builds and acts on `jnp.take(data, take, axis)`, to whose
            rows ids, offsets, `where` and results refer. An entry out of range takes no part.
        fill_value: The value, which may be traced, for places that cannot be filled. By default it
            is the worst value, such as -inf if `largest`. Their index is one past the last element.
        ...: As in `segment_argmax`.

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
    request = request.ordered().with_fill(fill_value, request.dtype)
    return _top_k(request, out_sharding, _with_k(op, request, k))


@arguments.quick_when_eager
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

    The order is that of `segment_top_k`. The cost follows the rows, whatever `num_segments` is.

    Args:
        data: The values, or None to rank by position alone. With None, `segment_ids` is required.
        axis: The axis along which elements compete. With None, all elements do, in row-major order,
            and `segment_ids` and `where` broadcast to the shape of `data` as in NumPy.
        fill_value: The rank of an element that takes no part, an integer that may be traced. The
            default is 2**31 - 1, which `rank < limit` and `mode="drop"` leave out, but which wraps
            around if you add to it.
        ...: As in `segment_top_k`.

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
    request = request.ordered().with_fill(fill_value, op.index_dtype)
    return (_rank_flattened if axis is None else _rank)(request, out_sharding, op)


@arguments.quick_when_eager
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
    first, and equal values, such as -0.0 and 0.0, are in order of position.

    Args:
        operand: Bools, integers or real floats, with at least one axis.
        k: The static number of results. It may be 0, or exceed the axis.
        axis: The axis along which elements compete.
        is_stable: Accepted as in `jax.lax.top_k`, and ignored: ties always keep their order.
        where: Bools that broadcast to `operand` as in NumPy. Where false, an element takes no part.
        ...: As in `segment_top_k`.

    Returns:
        `(values, indices)`, each shaped as `operand` with `k` along `axis`.

    Examples:
        >>> distances = jnp.array([[0.0, 3.0, 1.0], [3.0, 0.0, 2.0]])
        >>> values, indices = top_k(distances, 2, largest=False, where=distances > 0)
        >>> values.tolist(), indices.tolist()
        ([[1.0, 3.0], [2.0, 3.0]], [[2, 1], [2, 0]])
    """
    whole = np.array([MAX_INT32], np.int32)
    request = check_request(
        operand, None, None, None, whole, axis, where, None, data_name="operand"
    )
    op = TopK.checked(skip_nan, implementation, smallest=not arguments.flag("largest", largest))
    # Operands that name no segments have one, which holds every row.
    request = replace(request, lengths=None).ordered().with_fill(fill_value, request.dtype)
    return _dense_top_k(request, None, _with_k(op, request, k))


def _with_k(op: TopK, request: Request[ArrayLike], value: object) -> TopK:
    if exceeds_int32(k := arguments.length("k", value)):
        raise ValueError(f"k must be at most 2**31 - 1, got {k}. Pass a smaller k.")
    if exceeds_int32(request.num_segments * k):
        raise ValueError(
            f"num_segments * k must be at most 2**31 - 1, got {request.num_segments} * {k}. "
            "Pass a smaller k, or use segment_rank."
        )
    return replace(op, k=k)


@compiled
def _top_k(request: Request[Array], op: TopK) -> tuple[Array, Array]:
    winners = top_k_p.bind(op, as_operands(request, fills=True))

    def by_segment(x: Array) -> Array:
        shape = splice(x.shape, request.axis, request.num_segments, op.k)
        spec = splice(layout.spec_of(jax.typeof(x)), request.axis, None, None)
        return x.reshape(shape, out_sharding=layout.explicit_sharding(x, spec))

    return by_segment(winners["values"]), by_segment(winners["indices"])


@compiled
def _dense_top_k(request: Request[Array], op: TopK) -> tuple[Array, Array]:
    data, where = request.data, request.where
    if data.ndim == 0:
        raise ValueError("operand must have an axis, got a scalar. Use jnp.atleast_1d.")
    if where is not None:
        arguments.check_broadcast("where", where, "operand", data.shape)
        where = lax.broadcast_to_rank(where, data.ndim)
    winners = top_k_p.bind(op, as_operands(replace(request, where=where), fills=True))
    return winners["values"], winners["indices"]


def _rank_along_axis(request: Request[Array], op: Order) -> Array:
    operands, axis = as_operands(request), request.axis
    # A rank depends on all rows of its segment, so each device needs them all.
    ranks = rank_p.bind(op, aligned(operands, whole=operands.arrays()))
    row_shards = layout.spec_of(jax.typeof(operands.arrays()[operands.row_operand]))[axis]
    ranks = layout.with_spec(ranks, splice(layout.spec_of(jax.typeof(ranks)), axis, row_shards))
    if request.fill is not None:
        ranks = jnp.where(ranks == NO_RANK, request.fill.astype(ranks.dtype), ranks)
    # A scalar was repeated for each id, so the ranks take the shape of the ids.
    return ranks if request.data.ndim or request.ids is None else ranks.reshape(request.ids.shape)


_rank = compiled(_rank_along_axis)


@compiled
def _rank_flattened(request: Request[Array], op: Order) -> Array:
    """Ranks all elements as one axis. With `take`, the result has the shape of that."""
    like, of = (request.data, request.data_name) if request.take is None else (request.take, "take")

    def flat(x: Array, like: Array) -> Array:
        return jnp.broadcast_to(layout.with_spec(x, (None,) * x.ndim), like.shape).ravel()

    def one_per_element(name: str, x: Array | None) -> Array | None:
        if x is None:
            return None
        arguments.check_broadcast(name, x, of, like.shape)
        return flat(x, like)

    ids = one_per_element("segment_ids", request.ids)
    where = one_per_element("where", request.where)
    request = replace(request, data=flat(request.data, request.data), ids=ids, where=where)
    ranks = layout.with_spec(_rank_along_axis(request, op), (None,)).reshape(like.shape)
    return layout.with_spec(ranks, layout.spec_of(jax.typeof(like)))
