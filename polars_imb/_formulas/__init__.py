"""Every metric's formula, once. Importing a module of formulas registers them."""

from polars_imb._formulas import all_classes, one_class, order, probabilities

__all__ = ["all_classes", "one_class", "order", "probabilities"]
