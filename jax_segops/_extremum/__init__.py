"""Maxima and minima: the best element of each segment, and where it is.

Top-k is a reduction with several winners, and a softmax starts with a maximum. So `_order` and
`_softmax` build on the names listed here.
"""

from jax_segops._extremum.call import check_ordered
from jax_segops._extremum.kernel import reduce as reduce_with_kernels
from jax_segops._extremum.operation import Reduction, Winners
from jax_segops._extremum.plain import empty_bits, find_indices, winners_at
from jax_segops._extremum.primitives import drop_unused, reduce_p, winner_types, winners_jvp

__all__ = [
    "Reduction",
    "Winners",
    "check_ordered",
    "drop_unused",
    "empty_bits",
    "find_indices",
    "reduce_p",
    "reduce_with_kernels",
    "winner_types",
    "winners_at",
    "winners_jvp",
]
