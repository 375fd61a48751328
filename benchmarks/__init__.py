"""Timings of polars_imb beside its peers. Run `python -m benchmarks --help`."""
