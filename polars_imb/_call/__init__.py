"""The arguments of a function become a Call: checked columns, segments, models and metrics."""
