"""Finds nonzero elements, with results of a static size: `nonzero` and related functions."""
