"""Counts become the values of metrics."""
