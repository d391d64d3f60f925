"""Dividing examples into training, validation and test."""
