"""The loop, its step, and the choice of an epoch."""
