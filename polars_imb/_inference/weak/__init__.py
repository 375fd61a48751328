"""The search for weak segments. Its modules load NumPy, so they are imported at the call."""
