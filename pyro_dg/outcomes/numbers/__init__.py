"""Numbers as an outcome."""
