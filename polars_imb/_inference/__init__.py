"""Counts become bounds and p-values.

A metric's noise is the sum of what its rows do to it. So each row, or cell of like rows, gets
its `influence`: how far the metric moves for each unit of weight added there. Squares of
influences give a variance; their differences, that of two paired models; and their sums over
clusters, that of clustered rows. Pseudo-rows stand for what a small sample may have missed.

Two cases of independent rows need no influences: a proportion has Wilson's bounds, and the four
counts of one class are cheap enough to resample. `estimates` chooses among the three.
"""
