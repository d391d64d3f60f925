"""How near a guide is to its posterior, and how near the model is to the data."""
