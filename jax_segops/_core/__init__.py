"""Code that all operations share. Nothing here depends on a particular operation."""
