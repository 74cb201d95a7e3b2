"""The order within each segment: `segment_top_k` and `segment_rank`."""
