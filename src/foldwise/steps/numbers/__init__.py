"""Steps on numbers."""
