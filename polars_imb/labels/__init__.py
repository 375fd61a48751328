"""Predicted labels: rows become cells, cells become classes, classes become metrics."""
