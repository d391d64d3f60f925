"""A new domain where the outcome is a number: its prior and its posterior."""
