"""Checks a public function's arguments, calls the primitive, and arranges its results."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jax_segops._core import arguments, layout
from jax_segops._core.shapes import MAX_INT32, Shape, exceeds_int32, replace
from jax_segops._extremum import check_reduction
from jax_segops._grouping.operands import Arrays, as_operands
from jax_segops._grouping.request import OutSharding, Request, finished, integers
from jax_segops._order.operation import NO_RANK, Ranking, TopK
from jax_segops._order.primitives import rank_p, top_k_p

# The offsets of one segment that holds every row, since offsets are clamped to the axis.
_WHOLE_AXIS = np.array([0, MAX_INT32], np.int32)


def _check_top_k(request: Request, k: object, largest: object, name: str) -> tuple[TopK, Arrays]:
    smallest = not arguments.flag("largest", largest)
    reduction, arrays = check_reduction(
        request, smallest=smallest, with_indices=True, with_values=True, data_name=name
    )
    op = TopK(reduction, arguments.length("k", k))
    if exceeds_int32(op.k):
        raise ValueError(f"k must be at most 2**31 - 1, got {op.k}. Pass a smaller k.")
    if exceeds_int32(op.places):
        raise ValueError(
            f"num_segments * k must be at most 2**31 - 1, got {reduction.num_segments} * {op.k}. "
            "Pass a smaller k, or use segment_rank."
        )
    return op, arrays


def top_k(request: Request, *, k: object, largest: object) -> tuple[Array, Array]:
    op, arrays = _check_top_k(request, k, largest, "data")
    return _top_k(arrays, op, request.out_sharding)


@arguments.always_jitted
def _top_k(arrays: Arrays, op: TopK, out_sharding: OutSharding) -> tuple[Array, Array]:
    indices, values = top_k_p.bind(op, as_operands(op.reduction, arrays))

    def by_segment(x: Array | None) -> Array:
        assert x is not None
        shape = replace(x.shape, op.axis, op.reduction.num_segments, op.k)
        spec = replace(layout.spec_of(jax.typeof(x)), op.axis, None, None)
        return x.reshape(shape, out_sharding=layout.explicit_sharding(x, spec))

    return finished((by_segment(values), by_segment(indices)), out_sharding)


def dense_top_k(request: Request, *, k: object, largest: object) -> tuple[Array, Array]:
    op, arrays = _check_top_k(request._replace(offsets=_WHOLE_AXIS), k, largest, "operand")
    # The offsets are made inside the program, which spares an eager call their transfer.
    return _dense_top_k(arrays._replace(offsets=None), op._replace(is_dense=True))


@arguments.always_jitted
def _dense_top_k(arrays: Arrays, op: TopK) -> tuple[Array, Array]:
    data, where = arrays.data, arrays.where
    if data.ndim == 0:
        raise ValueError("operand must have an axis, got a scalar. Use jnp.atleast_1d.")
    if where is not None:
        arguments.check_broadcast("where", where, "operand", data.shape)
        where = lax.broadcast_to_rank(where, data.ndim)
    arrays = arrays._replace(offsets=jnp.asarray(_WHOLE_AXIS), where=where)
    indices, values = top_k_p.bind(op, as_operands(op.reduction, arrays, "operand"))
    assert indices is not None
    assert values is not None
    return finished((values, indices), None)


def _data_name(by_position: bool) -> str:
    """The name of the data in error messages. When ranking by position, the ids are the data."""
    return "segment_ids" if by_position else "data"


def rank(request: Request, *, largest: object) -> Array:
    if by_position := request.data is None:
        if request.segment_ids is None:
            raise TypeError("segment_ids must be given if data is None, since they give the shape.")
        if request.take is not None:
            raise TypeError("take needs data to take from, but data is None. Leave take out.")
        request = request._replace(data=integers("segment_ids", request.segment_ids))
    smallest = not arguments.flag("largest", largest)
    reduction, arrays = check_reduction(
        request._replace(axis=0) if request.axis is None else request,
        smallest=smallest,
        with_indices=True,
        with_values=False,
        data_name=_data_name(by_position),
    )
    find = _rank_flattened if request.axis is None else _rank
    return find(arrays, Ranking(reduction, by_position), request.out_sharding)


@arguments.always_jitted
def _rank(arrays: Arrays, op: Ranking, out_sharding: OutSharding) -> Array:
    operands = as_operands(op.reduction, arrays._replace(fill=None), _data_name(op.by_position))
    # A rank depends on all rows of its segment, so each device needs them all.
    ranks = rank_p.bind(op, layout.align(operands, op.axis, whole=operands._fields)).ranks
    row_shards = layout.spec_of(jax.typeof(getattr(operands, operands.row_operand())))[op.axis]
    ranks = layout.with_spec(ranks, replace(layout.spec_of(jax.typeof(ranks)), op.axis, row_shards))
    if arrays.fill is not None:
        ranks = jnp.where(ranks == NO_RANK, arrays.fill.astype(ranks.dtype), ranks)
    if arrays.data.ndim == 0:
        assert arrays.ids is not None
        ranks = ranks.reshape(arrays.ids.shape)
    return finished(ranks, out_sharding)


@arguments.always_jitted
def _rank_flattened(arrays: Arrays, op: Ranking, out_sharding: OutSharding) -> Array:
    """Ranks all elements as one axis. With `take`, the result has the shape of that."""
    like = arrays.data if arrays.take is None else arrays.take
    of = _data_name(op.by_position) if arrays.take is None else "take"

    def flat(name: str, x: Array | None, shape: Shape = like.shape) -> Array | None:
        if x is None:
            return None
        arguments.check_broadcast(name, x, of, shape)
        return jnp.broadcast_to(layout.with_spec(x, (None,) * x.ndim), shape).ravel()

    data = flat("data", arrays.data, arrays.data.shape)
    assert data is not None
    arrays = arrays._replace(
        data=data, ids=flat("segment_ids", arrays.ids), where=flat("where", arrays.where)
    )
    ranks = layout.with_spec(_rank(arrays, op, None), (None,)).reshape(like.shape)
    return finished(layout.with_spec(ranks, layout.spec_of(jax.typeof(like))), out_sharding)
