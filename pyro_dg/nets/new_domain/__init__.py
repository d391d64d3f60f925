"""The networks of a new domain's amortized guide. They see distances and counts, no coordinate."""
