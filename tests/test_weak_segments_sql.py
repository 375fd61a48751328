"""The SQL that names a weak segment is readable, and selects exactly its rows."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from polars_imb._call.columns import Input
from polars_imb._weak import profile
from tests.test_weak_segments import find

c = pl.col

AWKWARD = ["*", "^a.*$", 'a"b', "it's", "a\\", "\\'", "select", "NULL", "", "a.b", "--", "\n", "é"]
TEXTS = st.sampled_from([*AWKWARD, "2020-01-01", "1"]) | st.text(max_size=5)
STAMPS = st.integers(-(2**62), 2**62) | st.integers(0, 9).map(lambda n: 1603587600 * 10**9 + n)
VALUES = {
    pl.String: TEXTS,
    pl.Categorical: TEXTS,
    pl.Enum(AWKWARD): st.sampled_from(AWKWARD),
    pl.Boolean: st.booleans(),
    pl.Int8: st.integers(-128, 127),
    pl.Int64: st.integers(-(2**63), 2**63 - 1),
    pl.UInt64: st.integers(0, 2**64 - 1),
    pl.Int128: st.integers(-(2**127), 2**127 - 1),
    pl.UInt128: st.integers(0, 2**128 - 1),
    pl.Float16: st.floats(width=16),
    pl.Float32: st.floats(width=32),
    pl.Float64: st.floats(),
    pl.Decimal(38, 9): st.integers(1 - 10**38, 10**38 - 1).map(lambda n: Decimal(f"{n}e-9")),
    pl.Date: st.integers(-(10**6), 4 * 10**6),
    pl.Time: st.times(),
    pl.Duration("ms"): st.integers(-(10**12), 10**12),
    pl.Datetime("ns"): STAMPS,
    pl.Datetime("ns", "Europe/London"): STAMPS,
    pl.Datetime("us", "Asia/Kolkata"): st.integers(-(10**17), 10**18),
    pl.Datetime("ms"): st.integers(-(10**14), 10**15),
}


@pytest.mark.parametrize("dtype", VALUES, ids=str)
@settings(max_examples=12)
@given(data=st.data(), name=TEXTS, size=st.sampled_from([4, 60]))
def test_every_condition_selects_exactly_its_rows(dtype, data, name, size):
    values = data.draw(st.lists(VALUES[dtype], min_size=size, max_size=size))
    odd = [float("nan"), float("inf"), -0.0, 0.0, 0.1, 0.7] if dtype.is_float() else []
    column = pl.Series("x", [*values, *odd, None] * 2, dtype)
    source, frame = Input("feature", name, column.dtype, c("x")), column.to_frame()
    feature = profile.Profile.of(source, frame, frame).feature(source)
    codes = frame.select(feature.encode()).to_series().to_numpy()
    assert (codes < feature.codes - 1).all()
    named = pl.DataFrame({"a neighbour": range(len(column)), name: column})
    for condition in range(feature.conditions):
        selected = named.filter(pl.sql_expr(feature.sql(condition)))["a neighbour"]
        assert (
            selected.to_list() == np.flatnonzero(np.isin(codes, feature.span(condition))).tolist()
        )


DAY = pl.int_range(2000) % 100


@pytest.mark.parametrize(
    ("values", "is_weak", "expected"),
    [
        (pl.when(DAY > 9).then(pl.lit("a")), DAY < 10, '"*" IS NULL'),
        (pl.when(DAY > 9).then(DAY), DAY < 10, '"*" IS NULL'),
        (pl.when(DAY > 9).then(DAY).otherwise(np.nan), DAY < 10, "\"*\" = CAST('NaN' AS DOUBLE)"),
        ((DAY / 100).cast(pl.Float32), DAY >= 70, '"*" >= 0.7'),
        (DAY % 20, DAY % 20 == 19, '"*" = 19'),
        (DAY.clip(upper_bound=20), DAY < 10, '"*" < 10'),
        (DAY.clip(78), DAY <= 78, '"*" < 79'),
        (DAY.cast(pl.Date), DAY < 20, "\"*\" < DATE '1970-01-21'"),
        (
            dt.datetime(2026, 1, 1) + pl.duration(hours=DAY),
            DAY >= 90,
            "\"*\" >= TIMESTAMP '2026-01-04 18:00:00'",
        ),
    ],
)
def test_raw_columns_give_readable_conditions(values, is_weak, expected, tmp_path):
    frame = pl.select(values.alias("*"), y=True, pred=~is_weak)
    frame.write_parquet(tmp_path / "rows.parquet")
    scan = pl.scan_parquet(tmp_path / "rows.parquet")
    assert find(scan, "*")["segment"].to_list() == [expected]
    assert_frame_equal(scan.filter(pl.sql_expr(expected)).collect(), frame.filter(~c("pred")))
