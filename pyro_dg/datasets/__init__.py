"""Reading data by a schema, splitting it, and feeding it to the networks."""
