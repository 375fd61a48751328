import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from polars_imb.uncertainty import resampling
from scipy import stats

import polars_imb as imb
from tests.reference import approx

COST = (5 * pl.col("fn") + pl.col("fp")).alias("cost")


def predictions(rows=300, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, classes, rows)
    a, b = np.where(rng.random((2, rows)) < 0.7, y, rng.integers(0, classes, (2, rows)))
    s, t = (y + rng.normal(size=(2, rows))).round(1)
    g, w = rng.integers(1, 4, (2, rows))
    return pl.DataFrame({"y": y, "a": a, "b": b, "s": s, "t": t, "g": g, "w": w})


@pytest.mark.parametrize("level", [0.95, 0.8])
@pytest.mark.parametrize(("tp", "fn", "fp", "tn"), [(2, 0, 1, 7), (0, 5, 3, 0), (17, 4, 60, 919)])
def test_proportions_equal_scipys_wilson(tp, fn, fp, tn, level):
    df = pl.LazyFrame({"y": [1, 1, 0, 0], "p": [1, 0, 1, 0], "n": [tp, fn, fp, tn]})
    everyone = tp + fn + fp + tn
    trials = {
        "recall": (tp, tp + fn),
        "fnr": (fn, tp + fn),
        "precision": (tp, tp + fp),
        "specificity": (tn, tn + fp),
        "fpr": (fp, tn + fp),
        "npv": (tn, tn + fn),
        "jaccard": (tp, tp + fp + fn),
        "accuracy": (tp + tn, everyone),
        "error_rate": (fp + fn, everyone),
        "prevalence": (tp + fn, everyone),
        "flag_rate": (tp + fp, everyone),
    }
    result = df.imb.intervals(
        "y", "p", weight="n", weight_kind="frequency", metrics=list(trials), level=level
    )
    assert result.rows() == [
        (name, *approx((k / n, *stats.binomtest(k, n).proportion_ci(level, "wilson"))))
        for name, (k, n) in trials.items()
    ]


def test_a_perfect_small_sample_is_not_certain():
    df = pl.DataFrame({"y": [1, 1, 0, 0, 0]})
    result = pl.concat(
        [
            df.imb.intervals("y", "y", metrics=["recall", "f1", "gmean", "mcc"]),
            df.imb.intervals("y", "y", metrics=["recall", "f1"], average="macro"),
            df.imb.intervals("y", "y", metrics=["roc_auc"]),
        ]
    )
    assert result["lower"][0] == pytest.approx(0.342, abs=1e-3)
    assert result["estimate"].to_list() == result["upper"].to_list() == [1] * 7
    assert (result["lower"] < 0.7).all(ignore_nulls=False)


def test_bounds_are_null_where_none_can_be_estimated():
    df = pl.DataFrame({"g": [1, 1, 2, 2], "y": [0, 0, 1, 0], "p": [0, 0, 1, 0]})
    result = df.imb.intervals("y", "p", group_by="g", metrics=["recall", "gmean"])
    assert result.rows()[:2] == [(1, "recall", None, None, None), (1, "gmean", None, None, None)]
    areas = df.imb.intervals("y", "p", group_by="g", metrics=["roc_auc"])
    assert areas.row(0) == (1, "roc_auc", None, None, None)
    assert df[:2].imb.intervals("y", "p", average="macro", metrics="f1").rows() == [
        ("f1", 1, None, None)
    ]
    for mode in [{}, {"average": "macro"}, {"metrics": "roc_auc"}]:
        assert df[:0].imb.intervals("y", "p", **mode)["lower"].count() == 0
        assert df[:0].imb.compare("y", "p", "y", **mode)["p_value"].count() == 0
        assert df[:0].imb.intervals("y", "p", group_by="g", **mode).shape == (0, 5)
        assert df[:0].imb.compare("y", "p", "y", group_by="g", **mode).shape == (0, 8)


@pytest.mark.parametrize(
    ("classes", "models", "arguments"),
    [
        (2, "ab", {"metrics": ["f1", "recall", COST, (pl.col("g") * pl.col("f1")).alias("keyed")]}),
        (4, "ab", {"positive": 2, "metrics": ["precision", "gmean"]}),
        (
            4,
            "ab",
            {"average": "weighted", "labels": [3, 1, 9], "metrics": ["accuracy", "f1", COST]},
        ),
        (4, "ab", {"metrics": ["macro_mae", "mcc"], "order": [3, 1, 2, 0]}),
        (2, "st", {"metrics": ["roc_auc"]}),
    ],
)
def test_estimates_order_segments_and_weights(classes, models, arguments):
    df = predictions(classes=classes)
    point = imb.ranking if models == "st" else imb.summary
    estimates = point(df, "y", models[0], group_by="g", **arguments)
    repeats = df.with_columns(w=pl.int_ranges("w")).explode("w", empty_as_null=False)
    for call, value in [
        (
            lambda frame, **more: imb.intervals(frame, "y", models[0], **arguments, **more),
            "estimate",
        ),
        (lambda frame, **more: imb.compare(frame, "y", *models, **arguments, **more), "a"),
    ]:
        result = call(df, group_by="g")
        for g, metric, estimate in result.select("g", "metric", value).rows():
            assert estimate == approx(estimates.filter(g=g)[metric].item())
        assert (result["lower"] < result["upper"]).all(ignore_nulls=False)
        assert_frame_equal(call(df.reverse().lazy(), group_by="g"), result)
        assert_frame_equal(call(df.filter(g=2), group_by="g"), result.filter(g=2))
        weighted = call(df, group_by="g", weight="w", weight_kind="frequency")
        assert_frame_equal(weighted, call(repeats, group_by="g"))
        even = call(df, group_by="g", weight=pl.lit(8.0), weight_kind="sampling")
        assert_frame_equal(
            even.filter(pl.col("metric") != "cost"), result.filter(pl.col("metric") != "cost")
        )


def test_the_seed_matters_and_batching_does_not(monkeypatch):
    def bounds(seed):
        return predictions(classes=3).imb.intervals(
            "y", "a", group_by="g", metrics="mcc", seed=seed
        )

    result = bounds(1)
    assert not result.equals(bounds(2))
    monkeypatch.setattr(resampling, "_BATCH", 7000)
    assert_frame_equal(bounds(1), result)


def test_text_labels_models_and_missing_values():
    df = predictions(classes=3)
    text = df.with_columns(pl.col("y", "a", "b").cast(pl.String)).cast({"y": pl.Categorical})
    gaps = pl.concat([text, text[:5].with_columns(b=pl.lit(None, pl.String))])
    with pytest.raises(ValueError, match="b column 'b' has null"):
        gaps.lazy().imb.compare("y", "a", "b", average="macro")
    expected = df.imb.compare("y", "a", "b", average="macro")
    assert_frame_equal(
        gaps.imb.compare("y", "a", "b", average="macro", ignore_nulls=True), expected
    )
    both = text.imb.intervals("y", ["a", pl.col("b") == "1"], positive="1")
    assert_frame_equal(both.filter(model="b").drop("model"), df.imb.intervals("y", "b", positive=1))


def test_identical_models_have_p_value_one():
    df = predictions()
    labels = df.imb.compare("y", "a", "a", metrics=["f1", "recall", "prevalence"])
    assert labels["p_value"].to_list() == [1] * 3
    assert labels["lower"][0] < 0 < labels["upper"][0]
    assert labels["lower"][2] is None
    areas = df.imb.compare("y", "s", pl.col("s") * 2, metrics="roc_auc")
    assert areas.select("difference", "lower", "p_value").row(0) == (0, None, 1)


def test_delong_equals_its_definition():
    df = predictions(80)
    pos, neg = (df.filter(y=label).select("s", "t").to_numpy().T for label in (1, 0))
    wins = (np.sign(pos[:, :, None] - neg[:, None, :]) + 1) / 2
    gap = wins[0] - wins[1]
    error = np.sqrt(sum(gap.mean(axis).var(ddof=1) / gap.shape[1 - axis] for axis in (0, 1)))
    expected = (
        *stats.norm.interval(0.9, gap.mean(), error),
        2 * stats.norm.sf(abs(gap.mean()) / error),
    )
    result = df.imb.compare("y", "s", "t", metrics="roc_auc", level=0.9)
    assert result.select("lower", "upper", "p_value").row(0) == approx(expected)


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        ({"level": 95}, "level must be"),
        ({"level": 0}, "level must be"),
        ({"seed": -1}, "seed must be"),
        ({"draws": 10}, "draws must be 2000 or more"),
        ({"weight": "w"}, "weight needs weight_kind"),
        ({"weight_kind": "sampling"}, "pass weight too"),
        ({"metrics": "average_precision"}, "only sound method"),
        ({"metrics": ["roc_auc", "f1"]}, "only sound method"),
        ({"metrics": "roc_auc", "average": "macro"}, "not average"),
        ({"group_by": pl.col("g").alias("lower")}, "name of an output column"),
    ],
)
def test_refusals(arguments, sentence):
    with pytest.raises(ValueError, match=sentence):
        imb.intervals(predictions(), "y", "a", **arguments)
    with pytest.raises(ValueError, match=sentence):
        imb.compare(predictions(), "y", "a", "b", **arguments)


def test_each_model_keeps_its_own_classes():
    df = pl.DataFrame({"y": [0, 1, 2] * 1000, "b": [9] * 30 + [0, 1, 2] * 990})
    result = df.imb.compare("y", "y", "b", average="macro", metrics=["precision", "specificity"])
    assert result["a"].to_list() == [1, 1]
    assert 0.24 < result["lower"][0] <= 0.25 <= result["upper"][0] < 0.26
    assert result["p_value"][0] < 0.01
