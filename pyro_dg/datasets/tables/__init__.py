"""Parsing tables of any format: their cells, their columns and the roles of these."""
