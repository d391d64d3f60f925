"""Settings, the training loop, selection, the run folder and prediction."""
