"""Matplotlib figures. Build them inside `style.drawing()`, which keeps users' names plain text."""
