"""Value Difference Metric: how alike categorical values are, by the classes they predict."""
