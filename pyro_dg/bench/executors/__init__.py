"""Training a bench's runs, on this computer or on Slurm."""
