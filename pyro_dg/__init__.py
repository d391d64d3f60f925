"""A Pyro model zoo for domain generalization."""

__version__ = "0.1.0"
