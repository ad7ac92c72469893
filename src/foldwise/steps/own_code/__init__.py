"""Steps that run a user's function or transformer."""
