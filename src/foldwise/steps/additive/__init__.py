"""A linear model's out-of-fold score as a feature."""
