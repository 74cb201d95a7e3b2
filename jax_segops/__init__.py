"""Fast, exact segment argmax and sized nonzero for JAX."""

from jax_segops._compress import compress
from jax_segops._nonzero import argwhere, flatnonzero, nonzero
from jax_segops._segment import segment_argmax, segment_argmin, segment_max, segment_min

__all__ = [
    "argwhere",
    "compress",
    "flatnonzero",
    "nonzero",
    "segment_argmax",
    "segment_argmin",
    "segment_max",
    "segment_min",
]
