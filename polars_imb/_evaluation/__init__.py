"""Counts become the values of metrics, for all segments and models at once."""
