"""Checks for leaks that arrive with the data or with the user's own code."""
