"""Distances between rows of categorical values."""

from __future__ import annotations

import math
from numbers import Integral, Real
from typing import TYPE_CHECKING

import polars as pl

from polars_imb._call.columns import Column, Columns, Input, to_lazy, with_inputs
from polars_imb._call.faults import guarded
from polars_imb._polars import col
from polars_imb.vdm.distance import feature_distance
from polars_imb.vdm.join import with_rows
from polars_imb.vdm.lookup import Unseen, read_table
from polars_imb.vdm.table import vdm_table
from polars_imb.vdm.values import to_feature, value_text

if TYPE_CHECKING:
    from polars_imb.vdm.blocks import Codes, Floats, Space


def check_powers(k: float, r: float) -> None:
    for name, power in (("k", k), ("r", r)):
        if not (isinstance(power, Real) and 0 < power < math.inf):
            raise ValueError(f"{name} must be a positive number; got {power!r}")


class VDM:
    """The Value Difference Metric of a table made by `vdm_table`.

    For a feature, delta(a, b) is the sum over classes of |p(class | a) - p(class | b)|^k.
    The distance of two rows is the sum over features of delta^r. No root is taken.

    Parameters
    ----------
    table
        The result of `vdm_table`, which is kept as `.table`.
    k, r
        The powers in the distance: any positive numbers.
    unseen
        What a value that the table lacks gets: "raise" an error, "prior" the overall class
        shares, "zero" probability 0 for every class.

    Examples
    --------
    >>> df = pl.DataFrame({"colour": ["red", "red", "blue"], "apple": [1, 0, 0]})
    >>> imb.VDM(df.imb.vdm_table(["colour"], "apple"), r=1)
    VDM(features=['colour'], k=1, r=1, unseen='raise')
    """

    def __init__(
        self,
        table: pl.DataFrame | pl.LazyFrame,
        *,
        k: float = 1,
        r: float = 2,
        unseen: Unseen = "raise",
    ) -> None:
        check_powers(k, r)
        self.table, self._lookups = read_table(table, unseen)
        self.k, self.r, self.unseen = k, r, unseen

    def __repr__(self) -> str:
        return (
            f"VDM(features={list(self._lookups)}, k={self.k}, r={self.r}, unseen={self.unseen!r})"
        )

    @property
    def _space(self) -> Space:
        from polars_imb.vdm.blocks import Space  # NumPy loads only when it is needed

        arrays = [lookup.probabilities.to_numpy().T for lookup in self._lookups.values()]
        return Space(arrays, self.k, self.r)

    def _features(
        self, frame: pl.DataFrame | pl.LazyFrame, limit: float = math.inf
    ) -> pl.DataFrame:
        """A LazyFrame is read only as far as it takes to see that it has more rows than `limit`."""
        rows = to_lazy(frame).select(map(col, self._lookups))
        is_limited = isinstance(frame, pl.LazyFrame) and limit < 2**31
        return (rows.head(int(limit) + 1) if is_limited else rows).collect()

    def _codes(self, features: pl.DataFrame) -> Codes:
        names = {name: f"polars_imb:{index}" for index, name in enumerate(self._lookups)}
        return with_rows(features, self._lookups, names).select(names.values()).to_numpy().T

    def pairwise(
        self,
        query: pl.DataFrame | pl.LazyFrame,
        reference: pl.DataFrame | pl.LazyFrame | None = None,
        *,
        max_bytes: float = 2e9,
    ) -> Floats:
        """The distances from each row of `query` to each of `reference`, or of `query` itself.

        Parameters
        ----------
        query, reference
            Frames with the table's features, matched by name.
        max_bytes
            Refuse a larger matrix. Each distance takes 8 bytes.

        Examples
        --------
        >>> df = pl.DataFrame({"colour": ["red", "red", "blue"], "apple": [1, 0, 0]})
        >>> df.imb.fit_vdm(["colour"], "apple").pairwise(df)
        array([[0., 0., 1.],
               [0., 0., 1.],
               [1., 1., 0.]])
        """
        distances = max(max_bytes, 0) / 8

        def rows_beside(others: int) -> float:
            return distances / others if others else math.inf

        limit = math.sqrt(distances)
        if reference is not None:
            limit = rows_beside(len(reference) if isinstance(reference, pl.DataFrame) else 1)
        features = [self._features(query, limit)]
        if reference is not None:
            features.append(self._features(reference, rows_beside(len(features[0]))))
        rows, columns = len(features[0]), len(features[-1])
        if rows * columns > distances or rows > limit:
            size = f"{rows:,} x {columns:,} distances takes {8e-9 * rows * columns:.3g} GB,"
            if isinstance(query, pl.LazyFrame) or isinstance(reference, pl.LazyFrame):
                size = f"at least {rows:,} x {columns:,} distances is"
            raise ValueError(
                f"a matrix of {size} above max_bytes={max_bytes:,.0f}; "
                "use neighbors, or raise max_bytes"
            )
        codes = list(map(self._codes, features))
        return self._space.pairwise(codes[0], codes[-1])

    def neighbors(
        self,
        query: pl.DataFrame | pl.LazyFrame,
        reference: pl.DataFrame | pl.LazyFrame | None = None,
        *,
        n_neighbors: int = 5,
        seed: int = 0,
    ) -> pl.DataFrame:
        """Each row's nearest rows in `reference`, or among the other rows of `query`.

        The search is exact, runs on all cores, and never holds the whole matrix.

        Parameters
        ----------
        query, reference
            Frames with the table's features, matched by name.
        n_neighbors
            How many to find for each row.
        seed
            Ties are broken at random, for each row by itself. The same seed gives the same result.

        Returns
        -------
        DataFrame
            `row` and `neighbor`, which are positions from 0, and `distance`. The nearest come
            first.

        Examples
        --------
        >>> df = pl.DataFrame({"colour": ["red", "red", "blue"], "apple": [1, 0, 0]})
        >>> df.imb.fit_vdm(["colour"], "apple").neighbors(df, df.tail(2), n_neighbors=1)
        shape: (3, 3)
        ┌─────┬──────────┬──────────┐
        │ row ┆ neighbor ┆ distance │
        │ --- ┆ ---      ┆ ---      │
        │ i64 ┆ i64      ┆ f64      │
        ╞═════╪══════════╪══════════╡
        │ 0   ┆ 0        ┆ 0.0      │
        │ 1   ┆ 0        ┆ 0.0      │
        │ 2   ┆ 1        ┆ 0.0      │
        └─────┴──────────┴──────────┘
        """
        from polars_imb.vdm.nearest import nearest

        if not isinstance(n_neighbors, Integral) or n_neighbors < 1:
            raise ValueError(f"n_neighbors must be a whole number, 1 or more; got {n_neighbors!r}")
        if not isinstance(seed, Integral) or seed < 0:
            raise ValueError(f"seed must be a whole number, 0 or more; got {seed!r}")
        codes = self._codes(self._features(query))
        others = None if reference is None else self._codes(self._features(reference))
        available = codes.shape[1] - 1 if others is None else others.shape[1]
        if codes.shape[1] and n_neighbors > available:
            raise ValueError(
                f"n_neighbors is {n_neighbors}, but a row has only {available} to choose from; "
                "ask for fewer"
            )
        return nearest(self._space, codes, others, int(n_neighbors), int(seed))

    def distance(self, *, suffix: str = "_right") -> pl.Expr:
        """An expression: the distance between the features and their twins in the same row.

        Parameters
        ----------
        suffix
            What follows each feature's name in the name of its twin, as after a join.

        Examples
        --------
        >>> df = pl.DataFrame({"colour": ["red", "red", "blue"], "apple": [1, 0, 0]})
        >>> pairs = pl.DataFrame({"colour": ["red", "red"], "colour_right": ["red", "blue"]})
        >>> pairs.select(df.imb.fit_vdm(["colour"], "apple").distance()).to_series().to_list()
        [0.0, 1.0]
        """
        terms = [self._feature_distance(name, name + suffix) for name in self._lookups]
        # One flat sum: Polars takes quadratic time or worse to plan a long chain of `+`.
        return pl.sum_horizontal(terms).alias("distance")

    def _feature_distance(self, name: str, twin: str) -> pl.Expr:
        lookup = self._lookups[name]

        def checked_row(inputs: dict[str, Input]) -> pl.Expr:
            feature = to_feature(inputs["feature"])
            row = lookup.row(value_text(feature))
            return guarded(row, lookup.faults(feature, row))

        a, b = (with_inputs({"feature": col(column)}, checked_row) for column in (name, twin))
        # Unlike a gather, a replacement is row by row, so it works in every context.
        rows = pl.int_range(lookup.probabilities.height, dtype=pl.UInt32, eager=True)
        ours, theirs = (
            [pl.field(side).replace_strict(rows, shares) for shares in lookup.probabilities]
            for side in "ab"
        )
        term = feature_distance(ours, theirs, self.k, self.r, add=pl.sum_horizontal)
        return pl.struct(a=a, b=b).struct.with_fields(term=term).struct.field("term")


def fit_vdm(
    frame: pl.DataFrame | pl.LazyFrame,
    features: Columns,
    target: Column,
    *,
    k: float = 1,
    r: float = 2,
    unseen: Unseen = "raise",
    smoothing: float = 0,
    weight: Column | None = None,
    ignore_nulls: bool = False,
) -> VDM:
    """Make the `vdm_table` of a frame, and return its `VDM`. A LazyFrame is read at once.

    Parameters
    ----------
    frame, features, target, smoothing, weight, ignore_nulls
        As in `vdm_table`.
    k, r, unseen
        As in `VDM`.

    Examples
    --------
    >>> df = pl.DataFrame({"colour": ["red", "red", "blue"], "apple": [1, 0, 0]})
    >>> df.imb.fit_vdm(["colour"], "apple")
    VDM(features=['colour'], k=1, r=2, unseen='raise')
    """
    check_powers(k, r)
    table = vdm_table(
        frame,  # type: ignore[type-var]
        features,
        target,
        smoothing=smoothing,
        weight=weight,
        ignore_nulls=ignore_nulls,
    )
    return VDM(table, k=k, r=r, unseen=unseen)
