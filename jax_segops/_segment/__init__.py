"""The best element of each segment: `segment_argmax` and its kin."""
