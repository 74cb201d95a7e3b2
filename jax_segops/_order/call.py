"""Calls a primitive for a public function, and arranges its results."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jax_segops._core import arguments, layout
from jax_segops._core.shapes import MAX_INT32, exceeds_int32, splice
from jax_segops._extremum import check_ordered
from jax_segops._grouping.alignment import as_operands, with_fill
from jax_segops._grouping.operands import aligned
from jax_segops._grouping.request import OutSharding, Request, compiled, with_fill_value
from jax_segops._order.operation import NO_RANK, Order, TopK
from jax_segops._order.primitives import rank_p, top_k_p

# The offsets of one segment that holds every row, since offsets are clamped to the axis.
WHOLE_AXIS = np.array([0, MAX_INT32], np.int32)


def _check_k(request: Request[ArrayLike], value: object) -> int:
    if exceeds_int32(k := arguments.length("k", value)):
        raise ValueError(f"k must be at most 2**31 - 1, got {k}. Pass a smaller k.")
    if exceeds_int32(request.num_segments * k):
        raise ValueError(
            f"num_segments * k must be at most 2**31 - 1, got {request.num_segments} * {k}. "
            "Pass a smaller k, or use segment_rank."
        )
    return k


def top_k(
    request: Request[ArrayLike], op: TopK, k: object, fill_value: object, out_sharding: OutSharding
) -> tuple[Array, Array]:
    check_ordered(request)
    request = with_fill_value(request, fill_value, request.dtype)
    return _top_k(request, out_sharding, replace(op, k=_check_k(request, k)))


@compiled
def _top_k(request: Request[Array], op: TopK) -> tuple[Array, Array]:
    winners = top_k_p.bind(op, with_fill(as_operands(request), request.fill))

    def by_segment(x: Array) -> Array:
        shape = splice(x.shape, request.axis, request.num_segments, op.k)
        spec = splice(layout.spec_of(jax.typeof(x)), request.axis, None, None)
        return x.reshape(shape, out_sharding=layout.explicit_sharding(x, spec))

    return by_segment(winners["values"]), by_segment(winners["indices"])


def dense_top_k(
    request: Request[ArrayLike], op: TopK, k: object, fill_value: object
) -> tuple[Array, Array]:
    check_ordered(request)
    # The offsets are made inside the program, which spares an eager call their transfer.
    request = with_fill_value(replace(request, offsets=None), fill_value, request.dtype)
    return _dense_top_k(request, None, replace(op, k=_check_k(request, k), is_dense=True))


@compiled
def _dense_top_k(request: Request[Array], op: TopK) -> tuple[Array, Array]:
    data, where = request.data, request.where
    if data.ndim == 0:
        raise ValueError("operand must have an axis, got a scalar. Use jnp.atleast_1d.")
    if where is not None:
        arguments.check_broadcast("where", where, "operand", data.shape)
        where = lax.broadcast_to_rank(where, data.ndim)
    operands = as_operands(replace(request, offsets=jnp.asarray(WHOLE_AXIS), where=where))
    winners = top_k_p.bind(op, with_fill(operands, request.fill))
    return winners["values"], winners["indices"]


def rank(
    request: Request[ArrayLike],
    op: Order,
    fill_value: object,
    out_sharding: OutSharding,
    *,
    flatten: bool,
) -> Array:
    check_ordered(request)
    request = with_fill_value(request, fill_value, op.index_dtype)
    return (_rank_flattened if flatten else _rank)(request, out_sharding, op)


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

    ids, where = (
        one_per_element("segment_ids", request.ids),
        one_per_element("where", request.where),
    )
    request = replace(request, data=flat(request.data, request.data), ids=ids, where=where)
    ranks = layout.with_spec(_rank_along_axis(request, op), (None,)).reshape(like.shape)
    return layout.with_spec(ranks, layout.spec_of(jax.typeof(like)))
