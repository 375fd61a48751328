"""How sure a metric is: intervals, and paired comparisons of two models."""
