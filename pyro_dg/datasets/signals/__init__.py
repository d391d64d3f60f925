"""The reader of signals: arrays, recordings in tables, and sounds."""
