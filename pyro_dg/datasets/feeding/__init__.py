"""From stored examples to batches on a device."""
