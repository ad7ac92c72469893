"""Steps on dates and times."""
