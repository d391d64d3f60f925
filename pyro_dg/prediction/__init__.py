"""A finished run at work: predictions, their calibration and their metrics."""
