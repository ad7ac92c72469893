"""Steps on categories."""
