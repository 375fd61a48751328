"""Rows become counts, which is the only work that grows with the rows."""
