"""What makes a small DataFrame fast: its own way of counting, and calls that are remembered."""

from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb._call.call import Call
from polars_imb._counts import by_groups
from tests import reference, test_label_properties, test_score_properties
from tests.reference import approx
from tests.test_score_properties import OF_ORDER, own, parameters

ROWS = pl.DataFrame({"y": [0, 0, 1, 1, 1], "p": [0, 1, 1, 1, 0], "s": [0.1, 0.6, 0.7, 0.5, 0.2]})


@pytest.fixture
def no_group_by(monkeypatch):
    monkeypatch.delattr(by_groups, "count_groups")


@given(df=test_score_properties.frames(min_size=1), values=parameters)
def test_metrics_of_order_equal_plain_loops(df, values, no_group_by):
    expected = reference.of_order(df.select("y", "s", w=1).rows(), **values)
    metrics = [imb.metric(name, **own(name, values)).alias(name) for name in OF_ORDER]
    found = imb.ranking(df, "y", "s", metrics=metrics).row(0, named=True)
    sizes = {"positives": df["y"].sum(), "negatives": df.height - df["y"].sum()}
    assert found == approx(sizes | {name: expected.get(name) for name in OF_ORDER})


@pytest.mark.parametrize(
    "dtypes",
    [
        (pl.Int8, pl.UInt64),
        (pl.Float32, pl.Int128),
        (pl.Decimal(5, 1), pl.Decimal(5, 0)),
        (pl.Boolean, pl.Boolean),
        (pl.String, pl.Categorical),
        (pl.Categorical, pl.Categorical),
        (pl.Enum(list("3102")), pl.Enum(list("3102"))),
        (pl.Enum(list("3102")), pl.Enum(list("0123"))),
    ],
    ids=str,
)
@given(df=test_label_properties.frames(min_size=1), total=st.booleans())
def test_a_report_equals_the_lazy_one(df, total, dtypes):
    is_text = not (dtypes[0].is_numeric() or dtypes[0] == pl.Boolean)
    both = pl.concat([df, df.with_columns(p="y"), df.with_columns(y="p")])  # no label mismatches
    labels = both.select("y", "p").cast(pl.String if is_text else pl.Int64)
    labels = labels.cast(dict(zip("yp", dtypes, strict=True)))
    expected = imb.report(labels.lazy(), "y", "p", total=total).collect()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(by_groups, "count_groups")
        assert_frame_equal(imb.report(labels, "y", "p", total=total), expected)


def test_a_formula_reads_a_proportion_only_under_its_own_conventions():
    rows = pl.DataFrame({"y": [0, 0], "p": [0, 1]})
    metrics = ["recall", "specificity", "geo", imb.metric("geo", zero_division=1).alias("filled")]
    report = imb.report(rows, "y", "p", metrics=metrics, total=False)
    assert report["geo"].to_list() == [None, None]
    assert report["filled"].to_list() == approx([0.5**0.5, 0.5**0.5])


def test_a_repeated_call_is_made_once_and_reads_its_own_rows(monkeypatch):
    assert ROWS.imb.summary("y", "p", metrics=["recall"])["recall"].item() == approx(2 / 3)
    monkeypatch.delattr(Call, "of")
    other = ROWS.select(pl.lit("more").alias("note"), "y", p=pl.col("y"))
    assert other.imb.summary("y", "p", metrics=["recall"])["recall"].item() == 1
    with pytest.raises(ValueError, match="y_pred column 'p' has null"):
        other.with_columns(pl.col("p").shift()).imb.summary("y", "p", metrics=["recall"])


def test_a_remembered_call_is_not_taken_for_one_that_only_looks_alike():
    metrics = ["recall"]
    assert ROWS.imb.summary("y", "p", metrics=metrics).columns == ["count", "recall"]
    metrics.append("f1")
    assert ROWS.imb.summary("y", "p", metrics=metrics).columns == ["count", "recall", "f1"]

    for positive in (7, 7.0):
        with pytest.raises(ValueError, match=f"positive={positive} occurs nowhere"):
            ROWS.imb.sweep("y", "s", positive=positive)

    assert ROWS.imb.report("y", "p", total=False)["label"].to_list() == [0, 1]
    for dtype, labels in [
        (pl.Decimal(3, 1), [Decimal(0), Decimal(1)]),
        (pl.Enum(["1", "0"]), ["1", "0"]),
        (pl.Enum(["0", "1"]), ["0", "1"]),
        (pl.Categorical("one"), ["0", "1"]),
        (pl.Categorical("another"), ["0", "1"]),
    ]:
        rows = ROWS.select("y", "p").cast(pl.String).cast(dtype)
        found = rows.imb.report("y", "p", total=False)["label"]
        assert found.to_list() == labels
        assert dtype.is_decimal() or found.dtype == dtype


def test_errors_tell_of_the_users_own_frame_and_arguments():
    with pytest.raises(pl.exceptions.ColumnNotFoundError, match=r'"y", "p", "s"'):
        ROWS.imb.ranking("y", "score")
    with pytest.raises(TypeError, match="not list"):
        ROWS.imb.report(["y"], "p")
