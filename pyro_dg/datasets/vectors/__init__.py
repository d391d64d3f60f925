"""The reader of feature vectors."""
