"""Training those runs, on this computer or on Slurm."""
