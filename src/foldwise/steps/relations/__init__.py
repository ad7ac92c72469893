"""Steps that relate columns, or rows of one group."""
