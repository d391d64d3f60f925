"""Guides for one fixed model, trained on its ELBO and judged on held-out source data."""
