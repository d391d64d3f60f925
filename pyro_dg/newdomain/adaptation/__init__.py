"""Inferring a new domain from its inputs, with a prior that the source domains gave."""
