"""The run folder: its schema, files and checkpoint, and trust in a user's code."""
