"""Sums and means over segments, and the primitive behind all derivatives."""
