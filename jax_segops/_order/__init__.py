"""The order within each segment: `segment_top_k`, `segment_rank` and `top_k`."""
