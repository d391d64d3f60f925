"""Image files, and the folder layouts and lists that label them."""
