"""Roles, the planner and the scikit-learn face."""
