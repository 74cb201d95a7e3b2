"""The sized search for nonzero elements: `nonzero` and its kin."""
