"""Scores: rows are sorted or binned, and become counts at each threshold."""
