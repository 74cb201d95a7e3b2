"""The names that the operations need from `jax.core`, which may change in any JAX release."""

from jax.core import ShapedArray, eval_context, max_dim, min_dim

__all__ = ["ShapedArray", "eval_context", "max_dim", "min_dim"]
