"""Sorting and distinct values, the latter built on `compress`."""
