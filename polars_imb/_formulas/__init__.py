"""Every metric's formula, once, with its sums and parameters. Importing them registers them."""

from polars_imb._formulas import all_classes, curves, one_class, probabilities

__all__ = ["all_classes", "curves", "one_class", "probabilities"]
