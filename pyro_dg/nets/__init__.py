"""Encoders, backbones, decoders, heads and distributions. Knows nothing of methods."""
