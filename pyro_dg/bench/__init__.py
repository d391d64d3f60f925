"""Grids of runs: specs, executors, results and tables."""
