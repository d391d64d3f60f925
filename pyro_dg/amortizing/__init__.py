"""Training the amortized guide of a new domain, on domains whose labels are known."""
