"""Class probabilities as features of the training rows, computed out of fold."""

import re
from numbers import Integral

import polars as pl

from polars_imb.inputs import Column, Columns, Frame, resolve, to_expr, to_lazy
from polars_imb.query import Query
from polars_imb.vdm.join import output_names, with_probabilities
from polars_imb.vdm.lookup import Lookup
from polars_imb.vdm.table import check_smoothing, count_values, probability
from polars_imb.vdm.values import select_features, value_text

#: Steps of a plan after which the rows may come in another order each time it runs.
_REORDERS = re.compile(
    r"JOIN|AGGREGATE|UNIQUE|SORT|PYTHON|maintain_order: false|\.(shuffle|sample|unique)\w*\("
)
_FOLD = "polars_imb:fold"


def _dealt(index: pl.Expr, folds: int, seed: int) -> pl.Expr:
    """Deal each run of `folds` rows to the folds, starting at a random one."""
    # Not Polars' hash, which may change between its versions. The products wrap on purpose.
    index = index.cast(pl.UInt64)
    mixed = index // folds + pl.lit((seed + 1) * 0x9E3779B97F4A7C15 % 2**64, pl.UInt64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed // 2**31)) * pl.lit(factor, pl.UInt64)
    return (index + mixed // 2**32) % folds


def _with_folds(frame: Frame, folds: int | Column, seed: int) -> pl.LazyFrame:
    """The rows, with their fold as text. They are read twice, and must get the same fold."""
    rows = frame.lazy()
    if isinstance(folds, Integral):
        if folds < 2:
            raise ValueError(f"folds must be 2 or more, or a column; got {folds}")
        if not isinstance(seed, Integral):
            raise TypeError(f"seed must be an integer; got {seed!r}")
        fold = _dealt(pl.col(_FOLD), int(folds), int(seed)).cast(pl.String)
        rows = rows.with_row_index(_FOLD).with_columns(fold.alias(_FOLD))
    elif isinstance(folds, str | pl.Expr):
        source = resolve(rows, {"folds": to_expr(folds, "folds")})["folds"]
        rows = rows.with_columns(value_text(source).alias(_FOLD))
    else:
        raise TypeError(f"folds must be a whole number or a column; got {folds!r}")
    if isinstance(frame, pl.DataFrame) or _REORDERS.search(rows.explain(optimized=False)):
        return rows.collect().lazy()
    return rows


def _pair(fold: pl.Expr, value: pl.Expr) -> pl.Expr:
    return pl.concat_str(fold, value, separator="\x1f", ignore_nulls=True)


def _out_of_fold(cells: pl.DataFrame, labels: list[str], smoothing: float) -> Lookup:
    """One feature's probabilities for each pair of fold and value, from the other folds."""
    classes = [pl.col(f"class:{i}") for i in range(len(labels))]
    own = cells.group_by("fold", "value").agg(
        (pl.col("count") * (pl.col("label") == label)).sum().alias(f"class:{i}")
        for i, label in enumerate(labels)
    )
    overall = [(count.sum() - count.sum().over("fold")).clip(0) for count in classes]
    others = [(count.sum().over("value") - count).clip(0) for count in classes]
    staged = own.select(
        *others,
        *(count.alias(f"prior:{i}") for i, count in enumerate(overall)),
        pair=_pair(pl.col("fold"), pl.col("value")),
    ).with_columns(total=pl.sum_horizontal(classes), all=pl.sum_horizontal("^prior:.*$"))
    shares = {
        label: probability(count, pl.col("total"), pl.col(f"prior:{i}") / pl.col("all"), smoothing)
        for i, (label, count) in enumerate(zip(labels, classes, strict=True))
    }
    probabilities = staged.select(share.alias(label) for label, share in shares.items())
    return Lookup(pl.Enum(staged["pair"]), probabilities)


def vdm_encode(
    frame: Frame,
    features: Columns,
    target: Column,
    *,
    folds: int | Column = 5,
    seed: int = 0,
    smoothing: float = 0,
    weight: Column | None = None,
    ignore_nulls: bool = False,
) -> Frame:
    """Add each feature's class probabilities to training rows, without leaking their target.

    Each row's probabilities come from the other folds alone. A value that they lack gets
    their overall class shares. A LazyFrame is counted at once, and encoded when it is run.

    Parameters
    ----------
    frame, features, target, smoothing, weight
        As in `vdm_table`. A selector also leaves out the fold column.
    folds
        How many folds to deal the rows to, or a column that holds each row's fold.
    seed
        Fixes how the rows are dealt.
    ignore_nulls
        Encode rows with a missing target or weight without counting them, instead of failing.

    Returns
    -------
    DataFrame or LazyFrame
        The same rows in the same order, with the columns that `vdm_join` would add.

    Examples
    --------
    >>> train = pl.DataFrame({"colour": ["red"] * 4, "apple": [1, 1, 1, 0], "week": [1, 1, 2, 2]})
    >>> train.imb.vdm_encode(["colour"], "apple", folds="week")
    shape: (4, 5)
    ┌────────┬───────┬──────┬────────────┬────────────┐
    │ colour ┆ apple ┆ week ┆ colour_p_0 ┆ colour_p_1 │
    │ ---    ┆ ---   ┆ ---  ┆ ---        ┆ ---        │
    │ str    ┆ i64   ┆ i64  ┆ f64        ┆ f64        │
    ╞════════╪═══════╪══════╪════════════╪════════════╡
    │ red    ┆ 1     ┆ 1    ┆ 0.5        ┆ 0.5        │
    │ red    ┆ 1     ┆ 1    ┆ 0.5        ┆ 0.5        │
    │ red    ┆ 1     ┆ 2    ┆ 0.0        ┆ 1.0        │
    │ red    ┆ 0     ┆ 2    ┆ 0.0        ┆ 1.0        │
    └────────┴───────┴──────┴────────────┴────────────┘
    """
    check_smoothing(smoothing)
    fold_column = folds if isinstance(folds, str | pl.Expr) else None
    selected = select_features(
        to_lazy(frame), features, target=target, weight=weight, folds=fold_column
    )
    rows = _with_folds(frame, folds, seed)
    query = Query(rows, _FOLD, weight, ignore_nulls, at_once=True)
    counts, label = count_values(query, selected, target)
    cells = counts.rename({query.keys[0]: "fold"}).collect()
    if cells["fold"].has_nulls():
        raise ValueError(
            f"folds column {str(folds)!r} has null or NaN values; give every row a fold"
        )
    counted = cells.filter(pl.col("count") > 0)
    if counted["fold"].n_unique() < 2:
        raise ValueError("folds leaves fewer than two folds with rows, so none has others to use")
    labels = counted.select(pl.col("label").unique().sort()).select(label.text)["label"].to_list()
    names = output_names(frame.collect_schema().names(), {f.name: labels for f in selected})
    parts = cells.with_columns(label.text).partition_by("feature", as_dict=True)
    lookups = {f.name: _out_of_fold(parts[f.name,], labels, smoothing) for f in selected}
    rows = rows.with_columns(
        lookups[f.name].row(_pair(pl.col(_FOLD), value_text(f))).alias(names[f.name][0])
        for f in selected
    )
    encoded = with_probabilities(rows.drop(_FOLD), lookups, names)
    return encoded if isinstance(frame, pl.LazyFrame) else encoded.collect()
