"""Training one model with the several processes that `torchrun` starts."""
