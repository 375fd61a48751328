"""Step 1: the arguments of a call become checked columns."""
