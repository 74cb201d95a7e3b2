"""Sums over segments and what follows from them, and the primitive behind all derivatives."""
