"""The frame functions, one in each file."""
