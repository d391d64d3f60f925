"""Setting a method up, and training it."""
