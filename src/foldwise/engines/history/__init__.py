"""Tables of history, and features of what they had made known by each row's time."""
