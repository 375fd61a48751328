"""How a user's expression moves when one more negative row is flagged.

If that can neither improve an objective nor satisfy a condition, the best threshold is the score
of a positive, and the negatives' scores need not be held.
"""

import operator
from collections.abc import Callable
from itertools import permutations
from typing import cast

import polars as pl

from polars_imb._call.columns import name_of
from polars_imb._formulas.metric import Movement

#: Operators, with whether each rises (1) or falls (-1) with its two operands. True is above False.
_OPERATORS: list[tuple[Callable[[pl.Expr, pl.Expr], pl.Expr], int, int]] = [
    *((both_up, 1, 1) for both_up in (operator.add, operator.and_, operator.or_)),
    *((first_up, 1, -1) for first_up in (operator.sub, operator.ge, operator.gt)),
    *((second_up, -1, 1) for second_up in (operator.le, operator.lt)),
]


def movement(expr: pl.Expr, of_column: Callable[[str], Movement]) -> Movement:
    """The movement of an expression, from those of the columns that it reads."""
    if expr.meta.is_column():
        return of_column(name_of(expr))
    if all(of_column(name) == 0 for name in expr.meta.root_names()):
        return 0
    # Polars does not name an expression's operator, but it can say whether a guess is equal.
    operands = expr.meta.pop()
    if len(operands) == 1:
        [inner] = operands
        for rebuilt, sign in ((inner.alias(name_of(expr)), 1), (-inner, -1), (~inner, -1)):
            if expr.meta.eq(rebuilt):
                return _combined((movement(inner, of_column), sign))
    for a, b in permutations(operands) if len(operands) == 2 else ():
        for combine, first, second in _OPERATORS:
            if expr.meta.eq(combine(a, b)):
                return _combined((movement(a, of_column), first), (movement(b, of_column), second))
        is_scaled = any(expr.meta.eq(scaled) for scaled in (a * b, b * a, a / b))
        if is_scaled and b.meta.is_literal() and (factor := pl.select(b).item()):
            return _combined((movement(a, of_column), 1 if factor > 0 else -1))
    return None


def _combined(*terms: tuple[Movement, int]) -> Movement:
    directions = {None if moved is None else moved * sign for moved, sign in terms} - {0}
    return None if len(directions) > 1 else cast("Movement", next(iter(directions), 0))
