"""From a method's name, data and settings to networks that are ready to train."""
