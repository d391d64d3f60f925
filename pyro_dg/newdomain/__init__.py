"""A new domain as a latent variable: adapting a run to it, and checking a run there."""
