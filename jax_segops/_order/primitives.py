"""The primitives. Their rules for `vmap` and derivatives are those of a reduction."""

import functools
from dataclasses import replace

from jax import Array

from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.unstable import ShapedArray
from jax_segops._extremum import drop_unused, winner_types, winners_jvp
from jax_segops._grouping.batching import batch
from jax_segops._grouping.operands import Operands, result_type
from jax_segops._order import lowering
from jax_segops._order.operation import Order, TopK


def _top_k_types(op: TopK, operands: Operands[ShapedArray]) -> object:
    return winner_types(op, replace(operands, num_segments=op.places(operands)))


def _top_k_jvp(op: TopK, primals: Operands[Array], tangents: Operands[Array]) -> object:
    # To the derivative, each place is a segment with one winner. No ids describe such segments.
    places = replace(primals, num_segments=op.places(primals), ids=None, offsets=None)
    return winners_jvp(lambda op: top_k_p.bind(op, primals), op, places, tangents)


def _rank_type(op: Order, operands: Operands[ShapedArray]) -> ShapedArray:
    ranks: ShapedArray = result_type(operands, operands.rows).update(dtype=op.index_dtype)
    return ranks


top_k_p = NamedPrimitive("segment_top_k", _top_k_types, lowering.top_k)
top_k_p.def_batching(functools.partial(batch, top_k_p))
top_k_p.def_dead_code_rule(drop_unused)
top_k_p.def_jvp(_top_k_jvp)

rank_p = NamedPrimitive("segment_rank", _rank_type, lowering.rank)
rank_p.def_batching(functools.partial(batch, rank_p))
