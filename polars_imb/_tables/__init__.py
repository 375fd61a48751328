"""Step 6: the frame functions, one in each file."""
