"""Counts become bounds and p-values. All modules but `method` load NumPy.

A small sample fails by what it happened not to contain. So each bound allows for half an unseen
row, wherever that would move it furthest. `estimates` chooses how a bound is computed:

- A proportion has Wilson's bounds, which suppose unseen rows of their own.
- Other metrics of one class's four counts are cheap enough to resample.
- All else comes from the influence of the rows: how far each moves the metric.
"""
