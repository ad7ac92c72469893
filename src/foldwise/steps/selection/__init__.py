"""Steps that choose among columns."""
