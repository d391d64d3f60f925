"""Kinds of outcome. Each owns its labels, its head and prior, its calibration and its metrics."""
