"""Fast segment argmax, sums, softmax, top-k and rank, and sized nonzero, for JAX."""

from jax_segops._core.docstrings import fill_in_arguments as _fill_in_arguments
from jax_segops._explain import explain
from jax_segops._extremum.api import segment_argmax, segment_argmin, segment_max, segment_min
from jax_segops._nonzero.api import argwhere, flatnonzero, nonzero
from jax_segops._nonzero.compress import compress
from jax_segops._order.api import segment_rank, segment_top_k, top_k
from jax_segops._softmax import segment_log_softmax, segment_logsumexp, segment_softmax
from jax_segops._sort.api import argsort, sort
from jax_segops._sort.unique import unique
from jax_segops._sum.api import segment_dot, segment_mean, segment_sum
from jax_segops._variance import segment_std, segment_var

__version__ = "0.6.0"

__all__ = [
    "argsort",
    "argwhere",
    "compress",
    "explain",
    "flatnonzero",
    "nonzero",
    "segment_argmax",
    "segment_argmin",
    "segment_dot",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_rank",
    "segment_softmax",
    "segment_std",
    "segment_sum",
    "segment_top_k",
    "segment_var",
    "sort",
    "top_k",
    "unique",
]
_fill_in_arguments({name: globals()[name] for name in __all__})
