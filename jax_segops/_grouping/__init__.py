"""Which rows lie in which segment. Every operation that takes segments builds on this."""
