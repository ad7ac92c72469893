"""Scores that can be trusted, and what explains them."""
