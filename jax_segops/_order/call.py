"""Checks a public function's arguments, calls the primitive, and arranges its results."""

import jax
from jax import Array

from jax_segops._core import arguments, layout
from jax_segops._core.shapes import exceeds_int32, replace
from jax_segops._grouping.operands import Arrays, as_operands
from jax_segops._grouping.request import OutSharding, Request, finished, integers
from jax_segops._order.operation import Ranking, TopK
from jax_segops._order.primitives import rank_p, top_k_p
from jax_segops._segment import check_reduction


def top_k(request: Request, *, k: object, largest: object) -> tuple[Array, Array]:
    smallest = not arguments.flag("largest", largest)
    reduction, arrays = check_reduction(
        request, smallest=smallest, with_indices=True, with_values=True
    )
    op = TopK(reduction, arguments.length("k", k))
    if exceeds_int32(op.places) or exceeds_int32(op.k):
        raise ValueError(
            f"num_segments * k must be at most 2**31 - 1, got {reduction.num_segments} * {op.k}. "
            "Pass a smaller k, or use segment_rank."
        )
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


def _data_name(by_position: bool) -> str:
    """The name of the data in error messages. When ranking by position, the ids are the data."""
    return "segment_ids" if by_position else "data"


def rank(request: Request, *, largest: object) -> Array:
    if by_position := request.data is None:
        if request.segment_ids is None:
            raise TypeError("segment_ids must be given if data is None, since they give the shape.")
        request = request._replace(data=integers("segment_ids", request.segment_ids))
    smallest = not arguments.flag("largest", largest)
    reduction, arrays = check_reduction(
        request,
        smallest=smallest,
        with_indices=True,
        with_values=False,
        data_name=_data_name(by_position),
    )
    return _rank(arrays, Ranking(reduction, by_position), request.out_sharding)


@arguments.always_jitted
def _rank(arrays: Arrays, op: Ranking, out_sharding: OutSharding) -> Array:
    operands = as_operands(op.reduction, arrays, _data_name(op.by_position))
    # A rank depends on all rows of its segment, so each device needs them all.
    whole = layout.align(operands, op.axis, whole=operands._fields)
    ranks = layout.with_spec(
        rank_p.bind(op, whole).ranks, layout.spec_of(jax.typeof(operands.data))
    )
    if arrays.data.ndim == 0:
        assert arrays.ids is not None
        ranks = ranks.reshape(arrays.ids.shape)
    return finished(ranks, out_sharding)
