"""How heavy a row could be that a sample with sampling weights happens not to contain.

Classes whose weights do not overlap were sampled apart, as when negatives are down-sampled. An
unseen row then weighs as its own class does. Otherwise rows were drawn by something else, such as
their score, and an unseen row may weigh as any row with its prediction.
"""

from collections.abc import Sequence

import polars as pl

from polars_imb._formulas.sums import SQUARES, Quadrant, Subset, Sum
from polars_imb._formulas.views import Quadrants, quotient

LOWEST_WEIGHT = Sum("lowest_weight", lambda row: row.weight, merge="min")
HIGHEST_WEIGHT = Sum("highest_weight", lambda row: row.weight, merge="max")
LOWEST_SCORE = Sum("lowest_score", lambda row: row.score, merge="min")
HIGHEST_SCORE = Sum("highest_score", lambda row: row.score, merge="max")
#: The range of weights of a true class's unseen rows. `with_unseen_weights` gives it to the cells.
UNSEEN_AT_LEAST = Sum("unseen_at_least", lambda row: row.weight, merge="max")
UNSEEN_AT_MOST = Sum("unseen_at_most", lambda row: row.weight, merge="max")


def weight_extremes(*, has_scores: bool) -> list[Sum]:
    """What `with_unseen_weights` reads."""
    return [LOWEST_WEIGHT, HIGHEST_WEIGHT, *([LOWEST_SCORE, HIGHEST_SCORE] if has_scores else [])]


def is_perfect(is_positive: pl.Expr, is_right: pl.Expr, *, has_scores: bool) -> pl.Expr:
    """An aggregation of cells: whether the model tells the classes apart without fail."""
    if not has_scores:
        return is_right.all()
    lowest_positive = pl.col(LOWEST_SCORE.column).filter(is_positive).min()
    return lowest_positive > pl.col(HIGHEST_SCORE.column).filter(~is_positive).max()


def with_unseen_weights(cells: pl.LazyFrame, keys: Sequence[str], perfect: pl.Expr) -> pl.LazyFrame:
    """Give each cell the range of its true class."""
    least, most = pl.col(UNSEEN_AT_LEAST.column), pl.col(UNSEEN_AT_MOST.column)
    segment: list[str | pl.Expr] = [*keys] or [pl.lit(0)]
    cells = cells.with_columns(
        pl.col(LOWEST_WEIGHT.column).min().over(*keys, "y_true").alias(UNSEEN_AT_LEAST.column),
        pl.col(HIGHEST_WEIGHT.column).max().over(*keys, "y_true").alias(UNSEEN_AT_MOST.column),
    )
    # Under a perfect model, drawing rows by class looks just like drawing them by score.
    is_apart = (least > most.cum_max().shift()) & ~perfect.fill_null(False)
    design = is_apart.fill_null(False).cum_sum().over(segment, order_by=least)
    cells = cells.with_columns(sampled_with=design)
    return cells.with_columns(most.max().over(*keys, "sampled_with")).drop("sampled_with")


def unseen_weight(c: Quadrants, quadrant: Quadrant) -> pl.Expr:
    """The heaviest that an unseen row of a quadrant could be."""
    own: Subset = "positives" if quadrant in ("tp", "fn") else "negatives"
    other: Subset = "negatives" if own == "positives" else "positives"
    at_most = pl.coalesce(c.sum(UNSEEN_AT_MOST, own), c.sum(UNSEEN_AT_MOST, other))
    if quadrant in ("fn", "tn"):  # it may have the lowest score, where rows are sampled thinnest
        return at_most
    flagged = pl.max_horizontal(quotient(c.sum(SQUARES, q), c.count(q)) for q in ("tp", "fp"))
    return weight_like(c.sum(UNSEEN_AT_LEAST, own), at_most, flagged)


def weight_like(at_least: pl.Expr, at_most: pl.Expr, others: pl.Expr) -> pl.Expr:
    """As heavy as the `others` that have its prediction, within the range of its class."""
    return pl.max_horizontal(at_least, pl.min_horizontal(at_most, others))
