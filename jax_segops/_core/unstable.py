"""The names that the operations need from parts of JAX that may change in any release."""

from jax.core import ShapedArray, eval_context, max_dim, min_dim
from jax.experimental.layout import Layout, with_layout_constraint

__all__ = ["Layout", "ShapedArray", "eval_context", "max_dim", "min_dim", "with_layout_constraint"]
