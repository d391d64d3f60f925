"""What a run has learnt from, so that none of it is scored as a test."""
