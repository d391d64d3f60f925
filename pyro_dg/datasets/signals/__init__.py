"""Signals, [channels, time]: from arrays, from recordings in tables, and from sound files."""
