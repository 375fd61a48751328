import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

import polars_imb as imb
from polars_imb._stats import resampling, tables
from tests.reference import approx

COST = (5 * pl.col("fn") + pl.col("fp")).alias("cost")
PARTIAL, AT_FPR = imb.metric("partial_auc", max_fpr=0.3), imb.metric("recall_at_fpr", fpr=0.2)
OF_SCORES = ["roc_auc", "gini", "average_precision", PARTIAL, AT_FPR, "brier", "log_loss"]
MIXED = [*OF_SCORES, "recall", "f1", (pl.col("roc_auc") - pl.col("recall")).alias("mixed")]
SAMPLED = {"weight": "w", "weight_kind": "sampling"}


def predictions(rows=300, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(0, classes, rows)
    a, b = np.where(rng.random((2, rows)) < 0.7, y, rng.integers(0, classes, (2, rows)))
    s, t = stats.logistic.cdf((y + rng.normal(size=(2, rows))).round(1))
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
        (2, "st", {"metrics": ["roc_auc"], "method": "delong"}),
        (2, "st", {"metrics": OF_SCORES}),
        (2, "st", {"metrics": MIXED, "threshold": 0.6}),
        (2, "ab", {"metrics": ["amount_recall"], "amount": "s"}),
    ],
)
def test_estimates_order_segments_and_weights(classes, models, arguments):
    df = predictions(classes=classes)
    shared = {name: value for name, value in arguments.items() if name != "method"}
    estimates = df.imb.summary("y", models[0], group_by="g", **shared)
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
        both = call(df, group_by="g", overall=True)
        assert_frame_equal(both.filter(~pl.col("overall")).drop("overall"), result)
        together = call(df.with_columns(g=pl.lit(None, pl.Int64)), group_by="g")
        assert_frame_equal(both.filter("overall").drop("overall"), together)
        weighted = call(df, group_by="g", weight="w", weight_kind="frequency")
        assert_frame_equal(weighted, call(repeats, group_by="g"))
        is_a_rate = pl.col("metric") != "cost"
        for weight in (8.0, 1e-100, 1e76):
            even = call(df, group_by="g", weight=pl.lit(weight), weight_kind="sampling")
            assert_frame_equal(even.filter(is_a_rate), result.filter(is_a_rate))


def test_the_seed_matters_and_batching_does_not(monkeypatch):
    def bounds(classes, seed):
        df, positive = predictions(classes=classes), 1 if classes == 2 else None
        return df.imb.intervals("y", "a", group_by="g", metrics="mcc", positive=positive, seed=seed)

    drawn, derived = bounds(2, 1), bounds(3, 1)
    assert not drawn.equals(bounds(2, 2))
    monkeypatch.setattr(resampling, "_BATCH", 4000)
    monkeypatch.setattr(tables, "_BATCH", 20)
    assert_frame_equal(bounds(2, 1), drawn)
    assert_frame_equal(bounds(3, 2), derived)


def test_text_labels_models_and_missing_values():
    df = predictions(classes=3)
    text = df.with_columns(pl.col("y", "a", "b").cast(pl.String)).cast({"y": pl.Categorical})
    gaps = pl.concat([text, text[:5].with_columns(b=pl.lit(None, pl.String))])
    with pytest.raises(ValueError, match="b column 'b' has null"):
        gaps.lazy().imb.compare("y", "a", "b", average="macro")
    expected = df.imb.compare("y", "a", "b", average="macro")
    assert_frame_equal(
        gaps.imb.compare("y", "a", "b", average="macro", ignore_nulls=True),
        expected.with_columns(ignored=pl.lit(5, pl.Int64)),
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
    assert areas.select("difference", "p_value").row(0) == (0, 1)
    assert areas["lower"][0] < 0 < areas["upper"][0]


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
    result = df.imb.compare("y", "s", "t", metrics="roc_auc", level=0.9, method="delong")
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
        (
            {"metrics": "ks"},
            "'ks', for which bounds are not implemented.*average_precision.*log_loss",
        ),
        (
            {"metrics": (1 - pl.col("ece")).alias("x")},
            "'ece', for which bounds are not implemented",
        ),
        ({"metrics": "recall_lower"}, "itself a bound"),
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": ["roc_auc", "f1"]}, "threshold="),
        (
            {"metrics": (pl.col("fpr") - pl.col("fpr").min()).alias("x")},
            "derive it from the result",
        ),
        ({"method": "bootstrap"}, "method must be"),
        ({"method": "delong"}, "for roc_auc alone"),
        ({"method": "delong", "metrics": "roc_auc", "cluster": "g"}, "drop method or cluster"),
        ({"cluster": pl.when(pl.col("g") > 1).then("g")}, "cluster column 'g' has null"),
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


def test_scores_given_as_labels_get_advice_that_works():
    with pytest.raises(ValueError, match="roc_auc"):
        predictions().imb.compare("y", "s", "t")


def test_an_id_column_as_the_truth_is_refused():
    df = pl.DataFrame({"id": range(50_000), "p": 0})
    with pytest.raises(ValueError, match=r"y_true column 'id'.*50,000 classes.*at most 2,000"):
        df.imb.intervals("id", "p", average="macro")
    with pytest.raises(ValueError, match="no ID column"):
        df.imb.intervals("id", "p", average="macro", group_by=pl.col("id") % 30)


def test_one_pair_out_of_order_does_not_raise_the_lower_bound():
    df = pl.DataFrame({"y": [1] * 5 + [0] * 500, "perfect": range(505, 0, -1)})
    df = df.with_columns(swapped=pl.col("perfect").replace({501: 500, 500: 501}))
    perfect, swapped = df.imb.intervals("y", ["perfect", "swapped"], metrics="roc_auc")["lower"]
    assert swapped <= perfect < 0.6


@pytest.mark.parametrize("decimals", [1, 8])
@pytest.mark.parametrize(
    ("metric", "reference"),
    [
        ("roc_auc", sk.roc_auc_score),
        ("gini", lambda *columns, **more: 2 * sk.roc_auc_score(*columns, **more) - 1),
        ("average_precision", sk.average_precision_score),
        (PARTIAL, lambda *columns, **more: sk.roc_auc_score(*columns, max_fpr=0.3, **more)),
        ("brier", sk.brier_score_loss),
        ("log_loss", sk.log_loss),
    ],
)
def test_widths_equal_a_jackknife_of_scikit_learns_metrics(metric, reference, decimals):
    """Each of 40 rows is seen 10,000 times, so that the unseen row and the skew vanish."""
    rng, y = np.random.default_rng(0), np.arange(40) < 13
    s, t = stats.logistic.cdf(y + rng.normal(size=(2, 40))).round(decimals).clip(0.01, 0.99)
    nudged = 1 + 1e-6 * np.eye(40)
    a, b = (
        np.array([reference(y, each, sample_weight=w) - reference(y, each) for w in nudged]) / 1e-6
        for each in (s, t)
    )
    df = pl.DataFrame({"y": y, "s": s, "t": t, "w": 10_000})
    arguments = {"metrics": metric, "weight": "w", "weight_kind": "frequency"}
    for result, influences in [
        (df.imb.intervals("y", "s", **arguments), a),
        (df.imb.compare("y", "s", "t", **arguments), a - b),
    ]:
        width = 2 * stats.norm.ppf(0.975) * np.linalg.norm(influences) / 100
        assert (result["upper"] - result["lower"]).item() == pytest.approx(width, rel=0.02)


@pytest.mark.parametrize("prevalence", [0.1, 0.9])
def test_rows_and_curves_give_the_same_bounds(prevalence):
    """An expression that mixes a curve with labels is traced back to the rows."""
    rng = np.random.default_rng(0)
    y = rng.random(2000) < prevalence
    s = (y + rng.normal(size=2000)).round(2)
    s[:2] = np.inf, -np.inf
    df = pl.DataFrame({"y": y, "s": s}).cast({"s": pl.Float32})
    from_rows = (pl.col("roc_auc") + 0 * pl.col("recall")).alias("roc_auc")
    result = df.imb.intervals("y", "s", threshold=0, metrics=[from_rows])
    plain = df.imb.intervals("y", "s", metrics="roc_auc")
    assert_frame_equal(result, plain, rel_tol=1e-4)


@pytest.mark.parametrize("weights", [{}, SAMPLED, {"weight": "w", "weight_kind": "frequency"}])
def test_bounds_as_metrics_equal_intervals(run, weights):
    df, names = predictions(), ["recall", "precision", "fpr", "npv", "accuracy", "flag_rate"]
    arguments = {"group_by": "g", "level": 0.9, **weights}
    metrics = [f"{name}_{side}" for name in names for side in ("lower", "upper")]
    result = run(imb.summary, df, "y", "a", metrics=metrics, **arguments)
    for g, name, _, *bounds in df.imb.intervals("y", "a", metrics=names, **arguments).rows():
        assert result.filter(g=g).select(f"{name}_lower", f"{name}_upper").row(0) == approx(
            tuple(bounds)
        )


@pytest.mark.parametrize(("fp", "fn"), [(0, 5), (0, 0), (3, 5)])
def test_precision_with_down_sampled_negatives_bounds_the_sampled_rows(fp, fn):
    df = pl.DataFrame({"y": [1, 1, 0, 0], "p": [1, 0, 1, 0], "w": [1, 1, 20, 20]})
    df = df[np.arange(4).repeat([50, fn, fp, 500])]
    share, _ = proportion_confint(50, 50 + fp, method="wilson")
    result = df.imb.intervals("y", "p", metrics=["precision", "recall"], **SAMPLED)
    assert result["lower"][0] == approx(share / (share + 20 * (1 - share)))
    if fp:  # which shows that the weights follow the truth
        assert result["lower"][1] == approx(proportion_confint(50, 50 + fn, method="wilson")[0])


def test_refunds_leave_amount_recall_its_bounds():
    df = predictions().with_columns(amount=pl.col("s") - 0.5)
    [(_, estimate, lower, upper)] = df.imb.intervals(
        "y", "a", amount="amount", metrics="amount_recall"
    ).rows()
    found = df.filter(y=1)
    assert estimate == approx(found.filter(a=1)["amount"].sum() / found["amount"].sum())
    assert estimate - 0.2 < lower < estimate < upper < estimate + 0.2


@pytest.mark.parametrize("models", [("s",), ("s", "t")])
def test_copies_in_a_cluster_add_nothing(models):
    df, call = predictions(2000).with_row_index(), imb.compare if models[1:] else imb.intervals
    df = df.with_columns(pl.col("s", "t") + np.random.default_rng(0).uniform(-0.02, 0.02, 2000))
    df, arguments = (
        df.with_columns(pl.col("s", "t").clip(0.01, 0.99)),
        {"metrics": MIXED, "threshold": 0.6},
    )
    independent = call(df, "y", *models, **arguments)
    for frame in (df, pl.concat([df] * 5).lazy()):
        result = call(frame, "y", *models, cluster=pl.col("index").cast(pl.String), **arguments)
        assert_frame_equal(result[:, :2], independent[:, :2])
        ratios = (result["upper"] - result["lower"]) / (independent["upper"] - independent["lower"])
        assert ratios.drop_nulls().len() == len(MIXED)
        assert ratios.is_between(0.8, 1.2).all(), ratios


@pytest.mark.parametrize(
    "cluster", [pl.lit(1), pl.col("g") > 1, pl.col("index") * (pl.col("y") == 0)]
)
def test_too_few_clusters_give_null_bounds(cluster):
    df, arguments = (
        predictions().with_row_index(),
        {"metrics": ["recall", "f1", "roc_auc"], "threshold": 0.6},
    )
    result = df.imb.intervals("y", "s", cluster=cluster, **arguments)
    assert result.null_count().row(0) == (0, 0, 3, 3)
    assert df.imb.compare("y", "s", "t", cluster=cluster, **arguments)["p_value"].count() == 0


@pytest.mark.parametrize("classes", [2, 30])
def test_a_flawless_sample_is_no_surer_than_its_clusters_allow(classes):
    def lower(clusters, errors):
        row = pl.int_range(360)
        df = pl.select(y=row % classes, c=row * clusters // 360)
        guess = pl.col("y") + (pl.row_index() < errors)
        return df.imb.intervals("y", guess, cluster="c", metrics="accuracy")["lower"].item()

    assert (lower(1, 0), lower(2, 0)) == (None, None)
    assert lower(3, 0) == pytest.approx(lower(3, 1), abs=0.1)


def test_positives_in_two_clusters_bound_only_what_rests_on_all_rows():
    cluster = np.arange(1600) // 8
    logit = np.random.default_rng(0).normal(size=1600) + 5 * (cluster < 2) - 3
    df = pl.DataFrame({"y": cluster < 2, "c": cluster, "s": 1 / (1 + np.exp(-logit))})
    result = df.imb.intervals(
        "y", "s", cluster="c", metrics=["roc_auc", "average_precision", "brier"]
    )
    assert result["lower"].is_null().to_list() == [True, True, False]


def test_only_the_clusters_that_bear_on_a_metric_count():
    row = np.arange(1000)
    df = pl.DataFrame({"y": row % 3 == 0, "p": row < 40, "c": row // 20})  # two have all the flags
    result = df.imb.intervals("y", "p", cluster="c", metrics=["precision", "prevalence"])
    assert result["lower"].is_null().to_list() == [True, False]


def test_rare_errors_are_taken_to_fill_only_their_own_class_of_a_cluster():
    """Each cluster has one positive among its 20 rows, so missing it is one error, not 20."""
    row = np.arange(2000)
    df = pl.DataFrame(
        {"y": row % 20 == 0, "c": row // 20, "is_wrong": (row < 60) & (row % 20 == 0)}
    )
    df = df.with_columns(p=pl.col("y") ^ (pl.col("is_wrong") | pl.Series(row % 20 == 7)))
    clustered, independent = (
        df.imb.intervals("y", "p", cluster=cluster, metrics="gmean") for cluster in ("c", None)
    )
    margins = [each["estimate"].item() - each["lower"].item() for each in (clustered, independent)]
    assert margins[0] < 2 * margins[1]


@pytest.mark.parametrize(
    "arguments",
    [{"metrics": ["f1"]}, {"metrics": ["roc_auc"]}, {"metrics": ["brier"], "cluster": "w"}],
)
def test_ignored_rows_are_counted_and_keep_their_segment(arguments):
    df = predictions().with_columns(
        pl.when(pl.col("g") < 3, pl.int_range(pl.len()) > 9).then("a").alias("a")
    )
    for call in (
        lambda frame, **more: frame.imb.intervals("y", "a", group_by="g", **arguments, **more),
        lambda frame, **more: frame.imb.compare("y", "b", "a", group_by="g", **arguments, **more),
    ):
        result = call(df, ignore_nulls=True)
        assert result.columns[-1] == "ignored"
        assert result["ignored"].to_list() == [df.filter(g=g)["a"].null_count() for g in (1, 2, 3)]
        assert_frame_equal(result[:2].drop("ignored"), call(df.drop_nulls()))
        assert set(result.row(2)[2:-1]) == {None}


def test_an_expression_may_have_any_name():
    names = ["count", "segment", "f1", "^.*$", "a"]
    df, metrics = predictions(classes=3), [(2 * pl.col("f1")).alias(name) for name in names]
    result = df.imb.intervals("y", "a", metrics=metrics, average="macro")
    plain = df.imb.intervals("y", "a", metrics="f1", average="macro").row(0)[1:]
    assert result.rows() == [(name, *(pytest.approx(2 * v) for v in plain)) for name in names]


def test_only_a_number_has_bounds():
    verdict = pl.when(pl.col("f1") > 0.5).then(pl.lit("good")).alias("verdict")
    with pytest.raises(TypeError, match="'verdict' is String"):
        predictions().imb.intervals("y", "a", metrics=verdict)


@pytest.mark.parametrize("group_by", [None, "g"])
def test_thinning_a_long_curve_keeps_its_bounds(group_by):
    df = predictions(200_000).with_columns(pl.col("s") + pl.int_range(pl.len()) * 1e-9)
    metrics = ["roc_auc", "average_precision", PARTIAL]
    thinned = df.imb.intervals("y", "s", metrics=metrics, group_by=group_by)
    # With a cluster for each row, every point of the curve is used.
    full = df.imb.intervals(
        "y", "s", metrics=metrics, group_by=group_by, cluster=pl.int_range(pl.len())
    )
    assert_frame_equal(thinned, full, rel_tol=0, abs_tol=2e-5)
