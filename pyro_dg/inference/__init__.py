"""Site weights, the per-site ELBO, summing out, point estimates and class-prior shift."""
