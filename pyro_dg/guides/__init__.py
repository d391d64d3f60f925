"""One file per guide."""
