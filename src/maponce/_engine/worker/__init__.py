"""Calling the user's function, and storing what it returns."""
