"""Feature vectors: reading their columns, choosing among them, and encoding categories."""
