"""Steps that fill missing values."""
