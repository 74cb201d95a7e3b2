"""The primitives. Their rules for `vmap` and derivatives are those of a reduction."""

import functools

from jax_segops._core.primitive import NamedPrimitive
from jax_segops._core.unstable import ShapedArray
from jax_segops._extremum import Winners, drop_unused, winner_types, winners_jvp
from jax_segops._grouping.batching import batch
from jax_segops._grouping.operands import Operands
from jax_segops._order import lowering
from jax_segops._order.operation import Ranking, Ranks, TopK


def _top_k_types(op: TopK, operands: Operands[ShapedArray]) -> Winners[ShapedArray]:
    return winner_types(op.reduction._replace(num_segments=op.places), operands)


def _rank_types(op: Ranking, operands: Operands[ShapedArray]) -> Ranks[ShapedArray]:
    per_row = op.reduction._replace(num_segments=operands.rows(op.reduction))
    indices, _ = winner_types(per_row, operands)
    assert indices is not None
    return Ranks(indices)


top_k_p = NamedPrimitive("segment_top_k", Operands, _top_k_types, lowering.top_k)
top_k_p.def_batching(functools.partial(batch, top_k_p))
top_k_p.def_dead_code_rule(drop_unused)
top_k_p.def_jvp(
    # The backward pass of a reduction compares each row with the one winner of its segment. Top-k
    # has several winners per segment, so leave out the ids and offsets to get a scatter instead.
    lambda op, primals, tangents: winners_jvp(
        lambda reduction: top_k_p.bind(op._replace(reduction=reduction), primals),
        op.reduction,
        primals._replace(ids=None, offsets=None),
        tangents,
    )
)

rank_p = NamedPrimitive("segment_rank", Operands, _rank_types, lowering.rank)
rank_p.def_batching(functools.partial(batch, rank_p))
