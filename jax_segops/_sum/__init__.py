"""Sums over segments, and what is built from them: means and softmax."""
