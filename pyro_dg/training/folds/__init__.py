"""Holding source domains out in turn: to measure a run, and to choose among candidates."""
