"""Bad input gets an error that names its cause."""

import math
from datetime import date

import polars as pl
import pytest

import polars_imb as imb

GOOD = {"y": [0, 1, 1], "p": [0, 1, 0], "s": [0.1, 0.9, 0.4], "w": [1, 1, 1], "g": [1, 1, 2]}
TEXT = {"y": ["ok", "fraud", "ok"], "p": ["ok", "fraud", "fraud"]}
ENUM = pl.Enum(["ok", "fraud", "Fraud", "rare"])

LABEL_FAULTS = [
    ({"y": [0, None, 1]}, {}, "y_true column 'y' has null or NaN"),
    ({"p": [0, math.nan, 1.0]}, {}, "y_pred column 'p' has null or NaN"),
    ({"p": [None] * 3}, {}, "y_pred column 'p' has null or NaN"),
    ({"p": [0.0, 0.9, 1.0]}, {}, r"'p' has fractional values.*sweep.*pl.col\('p'\) >= threshold"),
    ({"p": [0.0, math.inf, 1.0]}, {"average": "macro"}, "'p' has fractional values"),
    ({"y": [-1, 1, 1]}, {}, "'y' is not Boolean or 0/1.*positive=.*average="),
    ({"y": [2**53 + 1, 0, 0], "p": [2.0**53, 0, 0]}, {"average": "macro"}, "integers too large"),
    ({"p": [0, 1, 2]}, {}, "'p' is not Boolean or 0/1"),
]
WEIGHT_FAULTS = [
    ([1, None, 1], "weight column 'w' has null or NaN"),
    ([1.0, math.nan, 1.0], "weight column 'w' has null or NaN"),
    ([1, 2, -1], "'w' has negative values"),
    ([1.0, math.inf, 1.0], "'w' has an infinite value"),
    ([1e-200] * 3, "sum outside 1e-150 to 1e150"),
    ([2**62] * 3, "'w' sums to more than Int64"),
]


def expression_fails(run, sentence, data, expr):
    with pytest.raises(pl.exceptions.PolarsError, match=rf"\A.*{sentence}"):
        run.select(data, expr)
    with pytest.raises(pl.exceptions.PolarsError, match=rf"\A.*{sentence}"):
        run(lambda frame: frame.group_by(pl.col("g") * 0).agg(expr), data)


def frame_of(*parts):
    return pl.DataFrame(
        {name: values for part in parts for name, values in part.items()}, strict=False
    )


@pytest.mark.parametrize(("change", "arguments", "sentence"), LABEL_FAULTS)
def test_faults_in_labels(run, change, arguments, sentence):
    data = frame_of(GOOD, change)
    run.fails(sentence, imb.summary, data, "y", "p", **arguments)
    run.fails(sentence, imb.summary, data, "y", "p", group_by="g", weight="w", **arguments)
    expression_fails(run, sentence, data, imb.recall("y", "p", **arguments))


@pytest.mark.parametrize(("weights", "sentence"), WEIGHT_FAULTS)
def test_faults_in_weights(run, weights, sentence):
    data = {**GOOD, "y": [0, 1, 1], "p": [0, 1, 1], "s": [0.1, 0.9, 0.9], "w": weights}
    run.fails(sentence, imb.report, data, "y", "p", weight="w")
    run.fails(sentence, imb.ranking, data, "y", "s", weight="w")
    run.fails(sentence, imb.sweep, data, "y", "s", weight="w", thresholds=[0.5])
    run.fails(sentence, imb.vdm_table, data, ["g"], "y", weight="w")
    for metric in (imb.recall, imb.mcc, imb.roc_auc):
        expression_fails(run, sentence, data, metric("y", "p", weight="w"))


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        ({"s": [0.1, math.nan, 0.4]}, "y_score column 's' has null or NaN"),
        ({"s": [1, None, 4]}, "y_score column 's' has null or NaN"),
        ({"y": [0, None, 1]}, "y_true column 'y' has null or NaN"),
        ({"y": [1, 2, 2]}, "positive class is unclear; pass positive="),
        ({"y": [0.0, 0.5, 1.0]}, "'y' has fractional values"),
    ],
)
def test_faults_in_scores(run, change, sentence):
    data = {**GOOD, **change}
    for function in (imb.sweep, imb.best_threshold, imb.ranking, imb.gains):
        run.fails(sentence, function, data, "y", "s", group_by="g")
    run.fails(sentence, imb.sweep, data, "y", "s", thresholds=[0.5])
    run.fails(sentence.replace("'s'", "'.*'"), imb.sweep, data, "y", imb.snap("s", [0.5]))
    expression_fails(run, sentence, data, imb.average_precision("y", "s"))


def test_an_infinite_score_has_an_order_but_no_threshold(run):
    data = {**GOOD, "s": [0.1, math.inf, -math.inf]}
    for arguments in ({}, {"thresholds": [0.5]}):
        for function in (imb.sweep, imb.best_threshold):
            run.fails(r"y_score column 's' has \+inf", function, data, "y", "s", **arguments)
    assert run(imb.ranking, data, "y", "s")["roc_auc"].item() == 0.5
    assert run.select(data, imb.roc_auc("y", "s")).item() == 0.5
    assert run(imb.gains, data, "y", "s", top=[1]).row(0)[:3] == (1, math.inf, 1)


@pytest.mark.parametrize(
    ("data", "arguments", "sentence"),
    [
        (TEXT, {"positive": "frod"}, "positive='frod' occurs nowhere.*'fraud', 'ok'"),
        (TEXT, {"positive": "Fraud"}, "positive='Fraud' occurs nowhere"),
        ({"y": ["fraud"], "p": ["fraud"]}, {"positive": "Fraud"}, "differ only in letter case"),
        ({"y": [1, 2], "p": [1, 2]}, {"positive": 3}, "positive=3 occurs nowhere"),
        ({**TEXT, "p": ["ok", "Fraud", "ok"]}, {}, "labels 'Fraud', 'fraud' for .* differ only"),
        ({**TEXT, "y": ["ok ", "fraud", "ok"]}, {"labels": ["ok"]}, "'ok', 'ok ' for .* differ"),
        ({**TEXT, "p": ["no", "yes", "no"]}, {}, "have no label in common"),
    ],
)
def test_likely_slips(run, data, arguments, sentence):
    run.fails(sentence, imb.summary, data, "y", "p", metrics="accuracy", **arguments)


def test_slips_are_judged_on_the_whole_frame(run):
    data = {"g": [1, 2, 2], "y": ["fraud", "ok", "meh"], "p": ["fraud", "ok", "ok"]}
    assert run(imb.summary, data, "y", "p", positive="fraud", group_by="g")["recall"][1] is None
    data["y"] = data["p"] = ["fraud", "Fraud", "Fraud"]
    run.fails("differ only", imb.report, data, "y", "p", group_by="g")
    run.fails("differ only", imb.ranking, data, "y", "g", positive="fraud", group_by="g")


def test_declared_labels_are_taken_as_meant(run):
    data = pl.DataFrame({"y": ["ok", "fraud", "Fraud"], "p": ["ok", "fraud", "fraud"]})
    assert run(imb.report, data, "y", "p", labels=["fraud", "Fraud"]).height == 3
    assert run(imb.report, data.cast({"y": ENUM}), "y", "p").height == 4
    assert run(imb.summary, data.cast(ENUM), "y", "p", positive="rare")["positives"].item() == 0


def test_a_label_without_a_rank(run):
    sentence = "'y' has a label with no rank"
    run.fails(sentence, imb.summary, TEXT, "y", "p", metrics="macro_mae", order=["ok", "meh"])
    expression_fails(run, sentence, {**GOOD, **TEXT}, imb.macro_mae("y", "p", order=["ok", "meh"]))


@pytest.mark.parametrize(
    "afterwards",
    [
        lambda result: result.filter(pl.col("g") == 2),
        lambda result: result.filter(pl.col("model") == "y"),
        lambda result: result.select("g"),
        lambda result: result.select(pl.len()),
        lambda result: result.head(1),
    ],
)
@pytest.mark.parametrize(
    "function",
    [
        imb.confusion,
        imb.report,
        imb.summary,
        imb.sweep,
        imb.best_threshold,
        imb.ranking,
        imb.gains,
        imb.calibration,
    ],
)
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_nothing_later_hides_a_fault(function, afterwards, engine):
    result = function(pl.LazyFrame({**GOOD, "p": [None, 1, 1]}), "y", ["p", "y"], group_by="g")
    with pytest.raises(pl.exceptions.PolarsError, match=r"\A.*'p' has null"):
        afterwards(result).collect(engine=engine)


@pytest.mark.parametrize(
    ("function", "change", "arguments", "error", "sentence"),
    [
        (imb.summary, TEXT, {}, ValueError, "positive=label.*average='macro'"),
        (imb.summary, {}, {"positive": 1, "average": "macro"}, ValueError, "cannot both"),
        (imb.summary, {}, {"average": "mean"}, ValueError, "average must be"),
        (imb.summary, {}, {"positive": "1"}, TypeError, "positive has '1'"),
        (imb.summary, {}, {"positive": [1]}, TypeError, "positive takes"),
        (imb.summary, {}, {"positive": 0.5}, ValueError, "cannot hold"),
        (imb.summary, {"y": TEXT["y"]}, {}, TypeError, "text cannot be compared with numbers"),
        (imb.summary, {"y": [date(2024, 1, 1)] * 3}, {}, TypeError, "'y' has dtype Date"),
        (imb.summary, {"w": list("abc")}, {"weight": "w"}, TypeError, "'w' has dtype String"),
        (imb.summary, {}, {"weight": [1, 1, 1]}, TypeError, "weight must be a column"),
        (imb.summary, {}, {"weight": pl.all()}, ValueError, "weight must be one column"),
        (imb.summary, {}, {"weight": "nope"}, pl.exceptions.ColumnNotFoundError, "nope"),
        (imb.summary, {}, {"metrics": ["Recal"]}, ValueError, "did you mean 'recall'"),
        (imb.summary, {}, {"metrics": ["roc_auc", "f1"]}, ValueError, "threshold= to flag"),
        (imb.report, {}, {"metrics": ["roc_auc"]}, ValueError, "use ranking"),
        (imb.summary, {}, {"metrics": "tp_amount"}, ValueError, "needs amount="),
        (imb.summary, {}, {"metrics": "net_benefit"}, ValueError, "use sweep"),
        (imb.summary, {}, {"metrics": "fpr_upper", "weight": "w"}, ValueError, "weight_kind"),
        (imb.summary, {}, {"metrics": "fpr_upper", "average": "macro"}, ValueError, "intervals"),
        (imb.summary, {}, {"overall": True}, ValueError, "needs group_by"),
        (imb.summary, {}, {"threshold": math.nan}, TypeError, "threshold must be"),
        (imb.summary, {}, {"threshold": 1, "average": "macro"}, ValueError, "not average"),
        (
            imb.ranking,
            {},
            {"metrics": "partial_auc"},
            ValueError,
            r"imb.metric\('partial_auc', max",
        ),
        (imb.ranking, {}, {"metrics": "hand_till_auc"}, ValueError, "with a mapping"),
        (imb.ranking, {}, {"average": "macro"}, ValueError, "average needs a mapping"),
        (imb.gains, {}, {"top": [1, 0.5]}, ValueError, "all ints"),
        (imb.gains, {}, {"top": [10.0]}, ValueError, "top takes an int"),
        (imb.gains, {}, {"top": 5}, TypeError, "top must be a list"),
        (imb.calibration, {}, {"bins": [0.1, 1]}, ValueError, "rising from 0"),
        (imb.calibration, {}, {"bins": 10**6}, ValueError, "1 to 10,000"),
        (imb.calibration, {}, {"weight": "w"}, ValueError, "weight needs weight_kind"),
        (imb.best_threshold, {}, {"maximize": "f1", "minimize": "fp"}, ValueError, "both"),
        (imb.best_threshold, {}, {"maximize": "fpr"}, ValueError, "pass it as minimize"),
        (imb.best_threshold, {}, {"minimize": "recall"}, ValueError, "pass it as maximize"),
        (imb.summary, {}, {"metrics": ["f1", "f1"]}, ValueError, "repeats the output column"),
        (imb.summary, {}, {"metrics": [pl.col("fp") * 2]}, ValueError, "add .alias"),
        (imb.summary, {}, {"metrics": [pl.col("y").alias("z")]}, ValueError, "'y', which is not"),
        (imb.summary, {}, {"metrics": "macro_mae", "positive": 1}, ValueError, "drop positive"),
        (imb.summary, TEXT, {"metrics": "macro_mae"}, ValueError, "no order of its own"),
        (imb.summary, {}, {"zero_division": 2}, ValueError, "zero_division must be"),
        (imb.summary, {}, {"beta": -1}, ValueError, "beta must be"),
        (imb.summary, {"count": [1] * 3}, {"group_by": "count"}, ValueError, "key 'count' has the"),
        (imb.summary, {}, {"group_by": ["g", "g"]}, ValueError, "two keys of one name"),
        (imb.report, {"label": [1] * 3}, {"group_by": "label"}, ValueError, "key 'label' has the"),
        (imb.report, {}, {"metrics": ["mcc"]}, ValueError, "use summary"),
        (
            imb.report,
            {},
            {"metrics": pl.col("f1").cast(str).alias("x")},
            TypeError,
            "'x' is String",
        ),
        (imb.report, {}, {"labels": [1, 1]}, ValueError, "each once"),
        (imb.report, TEXT, {"labels": "ok"}, TypeError, "must be a list"),
        (imb.confusion, {}, {"normalize": "rows"}, ValueError, "normalize must be"),
        (imb.sweep, TEXT, {"positive": "ok"}, TypeError, "scores must be numbers"),
        (imb.sweep, {"y": TEXT["y"]}, {}, ValueError, "pass positive="),
        (imb.sweep, {}, {"thresholds": 10}, TypeError, "thresholds must be a list"),
        (imb.sweep, {}, {"thresholds": []}, ValueError, "thresholds is empty"),
        (imb.sweep, {}, {"thresholds": [math.nan]}, ValueError, "not null or NaN"),
        (imb.sweep, {"tp": [1] * 3}, {"group_by": "tp"}, ValueError, "key 'tp' has the"),
        (imb.best_threshold, {}, {"maximize": "auc"}, ValueError, "maximize has 'auc'"),
        (imb.best_threshold, {}, {"where": "recall > 0"}, TypeError, "where must be"),
        (imb.best_threshold, {}, {"where": pl.col("recall")}, TypeError, "where must be Boolean"),
        (imb.best_threshold, {}, {"maximize": pl.col("tp") > 0}, TypeError, "must be a number"),
        (imb.ranking, {}, {"metrics": "f1"}, ValueError, "use summary"),
    ],
)
def test_bad_arguments_fail_at_the_call(run, function, change, arguments, error, sentence):
    with pytest.raises(error, match=sentence):
        function(run.frame({**GOOD, **change}), "y", "p", **arguments)


def test_a_positive_outside_the_enum(run):
    data = pl.DataFrame(TEXT).cast(ENUM)
    with pytest.raises(ValueError, match="positive has 'frod'"):
        imb.summary(run.frame(data), "y", "p", positive="frod")
    with pytest.raises(ValueError, match="positive has 'frod'"):
        run.select(data, imb.recall("y", "p", positive="frod"))


def test_other_frames_and_repeated_models_are_refused():
    with pytest.raises(TypeError, match="Polars DataFrame or LazyFrame, not dict"):
        imb.report(GOOD, "y", "p")
    with pytest.raises(ValueError, match="each with its own name"):
        imb.report(pl.DataFrame(GOOD), "y", [pl.col("s") > 0.2, pl.col("s") > 0.5])


@pytest.mark.parametrize("models", [("p", ["s", "w"]), (["s", "w"], "p")])
def test_compare_says_what_to_do_with_a_list_of_models(models):
    with pytest.raises(TypeError, match="call it for each pair, or give intervals the list"):
        imb.compare(pl.DataFrame(GOOD), "y", *models)
