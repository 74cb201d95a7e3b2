"""A softmax within each segment, composed of a maximum and sums."""
