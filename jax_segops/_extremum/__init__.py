"""Maxima and minima: the best element of each segment, and where it is."""
