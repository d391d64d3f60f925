"""Readers, named data sets, splits, augmentation and batches. Knows nothing of methods."""
