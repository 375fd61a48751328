"""The arguments of a call become checked columns."""
