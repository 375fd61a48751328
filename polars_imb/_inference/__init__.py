"""Step 5: counts become bounds and tests."""
