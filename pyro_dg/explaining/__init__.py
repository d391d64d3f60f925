"""Why an input got its answer, and how the domains of a data set differ."""
