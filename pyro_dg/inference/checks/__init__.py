"""Whether a model and a guide fit together, and whether their loss is a bound."""
