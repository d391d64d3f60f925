"""From the finished runs' rows to tables and a plot."""
