"""Faster stand-ins for plain layers on a CPU, with the same parameters and results."""
