"""What operations need of `jax.core`, which carries no promise of stability."""

from jax.core import ShapedArray, eval_context, max_dim, min_dim

__all__ = ["ShapedArray", "eval_context", "max_dim", "min_dim"]
