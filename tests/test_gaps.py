import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn.metrics import precision_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import confint_proportions_2indep

import polars_imb as imb
from polars_imb._stats import references
from tests.reference import approx
from tests.test_uncertainty import MIXED, SAMPLED, predictions


@pytest.fixture(scope="module")
def df():
    """Site 0 misses more positives than the other five."""
    site = pl.int_range(pl.len()) % 6
    misses = (site == 0) & (pl.col("t") < 0.6)
    return predictions(3000).with_columns(site=site, a=pl.when(misses).then(0).otherwise("a"))


@pytest.mark.parametrize("weights", [{}, SAMPLED])
def test_rates_and_differences_equal_fairlearns(df, weights):
    theirs = {
        "flag_rate": fair.selection_rate,
        "recall": fair.true_positive_rate,
        "fpr": fair.false_positive_rate,
        "precision": precision_score,
    }
    y, a, w, group = df.select("y", "a", "w", pl.col("site") == 0).to_numpy().T
    frame = fair.MetricFrame(
        metrics=theirs,
        y_true=y,
        y_pred=a,
        sensitive_features=group,
        sample_params={name: {"sample_weight": w} for name in theirs} if weights else None,
    )
    result = df.lazy().imb.gaps("y", "a", by="site", **weights).filter(site=0)
    assert result["metric"].to_list() == list(theirs)
    assert result["estimate"].to_list() == approx(frame.by_group.loc[1].tolist())
    assert result["reference"].to_list() == approx(frame.by_group.loc[0].tolist())
    assert result["difference"].abs().to_list() == approx(frame.difference().tolist())
    assert [min(r, 1 / r) for r in result["ratio"]] == approx(frame.ratio().tolist())


def test_bounds_and_p_values_agree_with_statsmodels_and_scipy(df):
    result = df.imb.gaps("y", "a", by="site", metrics="recall", level=0.9)
    assert result.columns == [
        *("site", "metric", "count", "estimate", "reference", "difference", "lower", "upper"),
        *("ratio", "ratio_lower", "ratio_upper", "p_value"),
    ]
    unadjusted = []
    for row in result.rows(named=True):
        own, rest = (
            df.filter(y=1).filter(is_in)["a"]
            for is_in in (pl.col("site") == row["site"], pl.col("site") != row["site"])
        )
        counts = own.sum(), len(own), rest.sum(), len(rest)
        newcombe = confint_proportions_2indep(*counts, method="newcomb", alpha=0.1)
        ratio = confint_proportions_2indep(*counts, compare="ratio", method="score", alpha=0.1)
        assert row["count"] == 500
        assert (row["lower"], row["upper"]) == approx(tuple(newcombe))
        assert (row["ratio_lower"], row["ratio_upper"]) == pytest.approx(ratio, rel=0.003)
        table = [[side.sum(), len(side) - side.sum()] for side in (own, rest)]
        unadjusted.append(stats.chi2_contingency(table, lambda_="log-likelihood").pvalue)
    adjusted = multipletests(unadjusted, method="holm")[1]
    assert result["p_value"].to_list() == pytest.approx(adjusted, rel=1e-6, abs=0)
    assert result["p_value"][0] < 1e-6


@pytest.mark.parametrize(
    "arguments",
    [
        {"metrics": ["recall", "f1", "brier", "amount_recall"], "amount": "t", **SAMPLED},
        # No cluster lies in two sites, so the two sides are independent.
        {
            "metrics": ["recall", "f1"],
            "cluster": pl.int_range(pl.len()) // 40 * 10 + pl.col("site"),
        },
        {"metrics": MIXED},
    ],
)
def test_references_are_the_rows_that_they_name(df, arguments, monkeypatch):
    monkeypatch.setattr(references, "_BATCH", 1000)
    df = df.with_columns(cluster=arguments.get("cluster", 0))
    arguments = {**arguments, "threshold": 0.6} | (
        {"cluster": "cluster"} if "cluster" in arguments else {}
    )

    def call(frame, **more):
        return frame.imb.gaps("y", "s", **arguments, **more).drop("p_value")

    rest = call(df, by="site", group_by="g")
    pooled = call(df.lazy(), by="site", group_by="g", reference=pl.col("site") != 4)
    assert_frame_equal(rest.filter(site=4), pooled)
    valued = call(df.filter(g=2), by=pl.col("site") == 4, reference=False)
    assert_frame_equal(valued.drop("site"), pooled.filter(g=2).drop("g", "site"))
    own, other = (
        df.filter(is_in, g=2).imb.intervals("y", "s", **arguments)
        for is_in in (pl.col("site") == 4, pl.col("site") != 4)
    )
    margin = np.hypot(own["estimate"] - own["lower"], other["upper"] - other["estimate"])
    assert valued["lower"].to_list() == pytest.approx(own["estimate"] - other["estimate"] - margin)


def test_an_undefined_segment_never_looks_fair(df):
    df = df.filter((pl.col("site") != 5) | (pl.col("y") == 0))
    result = df.imb.gaps("y", "s", by="site", threshold=0.6, metrics=["recall", "gmean", "roc_auc"])
    assert set(
        result.filter(site=5)
        .drop("site", "metric", "count", "reference")
        .to_numpy()
        .ravel()
        .astype(str)
    ) == {"nan"}
    assert result.filter(site=5)["p_value"].null_count() == 3
    # It is no test, so it does not raise the others' p-values.
    recalls = [
        each.imb.gaps("y", "a", by="site", metrics="recall")[:5]
        for each in (df, df.filter(pl.col("site") < 5))
    ]
    assert_frame_equal(*recalls)


def test_a_segment_with_no_reference_gets_nulls(df):
    for arguments in ({"y_pred": "a"}, {"y_pred": "s", "metrics": "roc_auc"}):
        alone = df.filter(site=0).imb.gaps("y", by="site", **arguments)
        assert (alone["estimate"].null_count(), alone["p_value"].count()) == (0, 0)
        assert df[:0].imb.gaps("y", by="site", **arguments).shape == (0, 12)
        assert df.imb.gaps("y", by="site", reference=pl.col("site") >= 0, **arguments).shape == (
            0,
            12,
        )
    some = df.filter((pl.col("g") > 1) | (pl.col("site") > 0))
    result = some.imb.gaps("y", "a", by="site", reference=0, group_by="g")
    assert result["reference"].is_null().equals(result["g"] == 1)


def test_null_segments_intersections_models_and_missing_values(df):
    df = df.with_columns(
        pl.when(pl.col("site") > 0).then("site").cast(pl.String).cast(pl.Categorical),
        b=pl.when(pl.int_range(pl.len()) >= 60).then("b"),
    )
    result = df.imb.gaps(
        "y", ["a", "b"], by="site", reference="1", ignore_nulls=True, metrics="recall"
    )
    assert result.columns[:3] + result.columns[-1:] == ["site", "model", "metric", "ignored"]
    assert result.select("site", "model", "ignored").rows() == [
        (site, *model) for site in [*"2345", None] for model in [("a", 0), ("b", 10)]
    ]
    assert result.filter(model="a")["p_value"].arg_min() == 4
    crossed = df.imb.gaps(
        "y", "a", by=["site", "g"], reference=(pl.col("site") == "1") & (pl.col("g") == 1)
    )
    assert crossed.height == (6 * 3 - 1) * 4


def test_an_aggregate_sees_the_whole_group(df):
    flag = pl.col("s") > pl.col("s").quantile(0.9)
    computed = df.with_columns(flag.over("g")).imb.gaps("y", "s", by="site", group_by="g")
    assert_frame_equal(df.imb.gaps("y", flag, by="site", group_by="g"), computed)


def test_label_metrics_read_the_source_once(df):
    reads = []
    source = pl.defer(lambda: reads.append(1) or df, schema=df.schema)
    assert source.imb.gaps("y", "a", by="site", metrics=["recall", "mcc"]).height == 12
    assert len(reads) == 1


def test_a_ratio_to_a_rate_of_zero_is_null():
    df = pl.DataFrame({"site": ["a", "b"] * 20, "y": 1, "p": [0, 1] * 20})
    first, second = df.imb.gaps("y", "p", by="site", metrics="recall").rows(named=True)
    assert (first["ratio"], first["ratio_lower"]) == (0, 0)
    assert 0.16 < first["ratio_upper"] < 0.17
    assert (second["ratio"], second["ratio_upper"]) == (None, None)
    assert first["p_value"] == second["p_value"] < 1e-8


@pytest.mark.parametrize(
    ("arguments", "error", "sentence"),
    [
        ({"by": []}, ValueError, "by is empty"),
        ({"by": "site", "reference": 9}, ValueError, "matches no segment"),
        ({"by": "site", "reference": "nine"}, TypeError, "does not fit"),
        ({"by": "site", "reference": [1, 2]}, ValueError, "is_in"),
        ({"by": ["site", "g"], "reference": 1}, ValueError, "Boolean expression"),
        ({"by": "site", "reference": pl.col("g") == 1}, ValueError, "only the by columns"),
        ({"by": "site", "reference": pl.col("site") + 1}, TypeError, "Boolean expression"),
        ({"by": "site", "group_by": "site"}, ValueError, "two keys of one name"),
        ({"by": pl.col("site").alias("ratio")}, ValueError, "name of an output column"),
    ],
)
def test_refusals(df, arguments, error, sentence):
    with pytest.raises(error, match=sentence):
        imb.gaps(df, "y", "a", **arguments)
