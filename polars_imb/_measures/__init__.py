"""Step 4: counts become the values of metrics."""
