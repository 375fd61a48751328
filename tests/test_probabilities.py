"""Probabilities and capacity: the small inputs at which other tools go wrong."""

import math

import numpy as np
import polars as pl
import pytest

import polars_imb as imb
from tests.reference import approx
from tests.test_errors import expression_fails


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_scores_at_the_edges_and_empty_bins(run, dtype):
    data = {"y": [0, 1, 0, 1], "s": pl.Series([0, 0.001, 0.7, 1], dtype=dtype)}
    result = run(imb.calibration, data, "y", "s")
    assert result["end"].to_list() == [*result["start"][1:], 1]
    filled = result.filter(pl.col("count") > 0)
    assert filled["start"].to_list() == [0, 0.001, 0.7, 0.9]
    assert result.row(2) == (0.002, 0.005, 0, 0, None, None, None, None)
    gap = ((filled["predicted"] - filled["observed"]).abs() * filled["count"]).sum() / 4
    assert run(imb.ranking, data, "y", "s", metrics="ece")["ece"].item() == approx(gap)
    assert run.select(data, imb.ece("y", "s")).item() == approx(gap)


def test_constant_scores_fill_one_bin_of_equal_count(run):
    result = run(imb.calibration, {"y": [0, 0, 0, 1], "s": 0.25}, "y", "s", bins=3)
    assert result.select("start", "end", "count").rows() == [
        (0, 0.25, 0),
        (0.25, 0.25, 0),
        (0.25, 1, 4),
    ]


def test_several_binnings_in_one_call(run):
    data = {"y": [1, 0, 0, 1], "s": [0.1, 0.4, 0.6, 0.9]}
    metrics = [imb.metric("ece", bins=bins) for bins in ([0, 1], [0, 0.5, 1], [0, 0.2, 1], 4)]
    assert run(imb.ranking, data, "y", "s", metrics=metrics).row(0)[2:] == approx(
        (0, 0.25, 0.45, 0.5)
    )


def test_log_loss_clips_float32_as_float64(run):
    data = {"y": [1, 0], "s": pl.Series([0, 1], dtype=pl.Float32)}
    assert run.select(data, imb.log_loss("y", "s")).item() == approx(52 * math.log(2))
    assert run(imb.ranking, data, "y", "s", metrics="log_loss")[0, -1] == approx(52 * math.log(2))


@pytest.mark.parametrize("stray", [-0.001, 1.0000001, math.inf, -math.inf])
def test_logits_are_no_probabilities(run, stray):
    data, sentence = (
        {"y": [0, 1], "s": [0.5, stray], "g": 1},
        "'s' has values outside 0 to 1.*logit",
    )
    for name in ("brier", "log_loss", "mean_score", "ece"):
        run.fails(
            sentence, imb.ranking, data, "y", "s", metrics=[name, "roc_auc"][: len(name) % 2 + 1]
        )
        expression_fails(run, sentence, data, getattr(imb, name)("y", "s"))
    for bins in (None, 2):
        run.fails(sentence, imb.calibration, data, "y", "s", bins=bins)
    expression_fails(run, sentence, data, imb.adjust_prior("s", trained=0.5, actual=0.1))


@pytest.mark.parametrize("bins", [None, 2])
def test_calibration_and_missing_values(run, bins):
    data = pl.DataFrame({"y": [0, 1, 1, None, 0], "s": [0.2, 0.8, math.nan, 0.5, None]})
    run.fails("has null or NaN", imb.calibration, data[:3], "y", "s", bins=bins)
    result = run(imb.calibration, data, "y", "s", bins=bins, ignore_nulls=True)
    assert result.equals(imb.calibration(data[:2], "y", "s", bins=bins))


def test_ties_across_a_decile_and_a_cut_past_the_end(run):
    data = {"y": [1] + [0] * 9, "s": [1] * 4 + [0] * 6}
    deciles = run(imb.gains, data, "y", "s")
    assert deciles.columns[-4:] == ["precision", "recall", "lift", "band_precision"]
    assert deciles["tp"].to_list() == approx([0.25, 0.5, 0.75] + [1] * 7)
    assert deciles["threshold"].to_list() == [1] * 4 + [0] * 6
    assert run(imb.gains, data, "y", "s", top=[50]).row(0)[:6] == (50, 0, 1, 9, 0, 0)
    assert run(imb.gains, {"y": 0, "s": range(100)}, "y", "s", top=[0.07])["threshold"][0] == 93


def test_a_partial_area_that_ends_inside_a_tie(run):
    data = {"y": [1, 1, 0, 0], "s": [2, 1, 1, 1]}
    raw = imb.partial_auc("y", "s", max_fpr=0.5, standardized=False)
    assert run.select(data, raw).item() == approx(0.5 * (0.5 + 0.75) / 2)


def test_net_benefit(run):
    data = {"y": [1, 0, 0, 0], "s": [0.9, 0.6, 0.1, 0.1]}
    result = run(imb.sweep, data, "y", "s", thresholds=[-1, 0, 0.2, 1], metrics="net_benefit")
    assert result["net_benefit"].to_list() == approx([None, (1 - 0.25) / 4, 0.25, None])


@pytest.mark.parametrize("scores", [[10.0, 80, 30, 60], [-2.0, 0.9, -0.5, 0.4]], ids=["%", "logit"])
def test_net_benefit_needs_probabilities(run, scores):
    data, sentence = {"y": [0, 1, 0, 1], "s": scores}, r"'s' has values outside"
    run.fails(sentence, imb.ranking, data, "y", "s", metrics="brier")
    for thresholds in (None, [0.2]):
        run.fails(sentence, imb.sweep, data, "y", "s", thresholds=thresholds, metrics="net_benefit")
    run.fails(sentence, imb.summary, data, "y", "s", threshold=0.2, metrics="net_benefit")


def to_bfloat16(values):
    bits = values.astype(np.float32).view(np.uint32)
    return ((bits + 0x8000) & 0xFFFF0000).view(np.float32)


@pytest.mark.parametrize(
    "rounded", [to_bfloat16, lambda p: p.round(3)], ids=["bfloat16", "3 places"]
)
def test_rounded_class_probabilities_are_taken(run, rounded):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 8, 200), rounded(rng.dirichlet([0.3] * 8, 200)).astype(float)
    assert np.abs(p.sum(axis=1) - 1).max() > 0.0015
    scores = {label: f"p{label}" for label in range(8)}
    data = {"y": y, **dict(zip(scores.values(), p.T, strict=True))}
    result = run(imb.ranking, data, "y", scores, metrics="multiclass_brier")
    assert result["multiclass_brier"].item() == approx(((p - np.eye(8)[y]) ** 2).sum(axis=1).mean())


def test_the_message_about_many_class_probabilities_is_short():
    scores = {label: f"p{label}" for label in range(200)}
    frame = pl.DataFrame({"y": [0, 1], **dict.fromkeys(scores.values(), 0.01)})
    with pytest.raises(ValueError, match=r"is not 1 in every row, within 0\.01") as caught:
        imb.ranking(frame, "y", scores, metrics="multiclass_brier")
    assert len(str(caught.value)) < 300


def test_all_classes_together(run):
    data = {"y": list("aabb"), "a": [0.8, 0.4, 0.5, 0.1], "b": [0.2, 0.6, 0.5, 0.9], "c": 0.0}
    scores = {label: label for label in "abc"}
    twice = (2 * pl.col("roc_auc")).alias("twice")
    result = run(imb.ranking, data, "y", scores, average="macro", metrics=["hand_till_auc", twice])
    assert result.to_dicts() == [{"count": 4, "hand_till_auc": 0.75, "twice": 1.5}]
    run.fails("no column for the labels 'b'", imb.ranking, data, "y", {"a": "a"}, average="macro")
    skewed = {**data, "c": [0.0, 0, 0, 0.02]}
    run.fails("is not 1 in every row", imb.ranking, skewed, "y", scores, metrics="multiclass_brier")
    gap = {**data, "c": [0, 0, 0, None]}
    kept = run(
        imb.ranking,
        gap,
        "y",
        scores,
        metrics=["multiclass_brier", "hand_till_auc"],
        ignore_nulls=True,
    )
    assert kept.row(0) == approx((3, (0.08 + 0.72 + 0.5) / 3, 0.5, 1))
    with pytest.raises(ValueError, match="pass average="):
        imb.ranking(run.frame(data), "y", scores, metrics=["roc_auc", "hand_till_auc"])


def test_adjusting_the_prior_undoes_down_sampling(run):
    true = np.array([0, 0.001, 0.02, 0.5, 1])
    sampled = true / (true + (1 - true) / 10)  # one negative in ten was kept
    data = {"s": [*sampled, None], "trained": 0.01 / (0.01 + 0.099)}
    adjusted = run.select(data, imb.adjust_prior("s", trained="trained", actual=0.01))
    assert adjusted["s"].to_list() == approx([*true, None])
    with pytest.raises(ValueError, match="actual must be above 0"):
        imb.adjust_prior("s", trained=0.5, actual=1)
    with pytest.raises(pl.exceptions.PolarsError, match="not above 0 and below 1"):
        run.select(data, imb.adjust_prior("s", trained=0.5, actual="s"))


def test_no_threshold_may_be_allowed(run):
    data = {"y": [0, 1], "s": [0.9, 0.1]}
    exprs = imb.recall_at_fpr("y", "s", fpr=0.1), imb.recall_at_precision("y", "s", precision=0.9)
    assert run.select(data, *exprs).row(0) == (0, 0)


def test_gains_keep_large_integers_apart(run):
    data = {"y": [1, 0], "s": [2**60 + 1, 2**60]}
    assert run(imb.gains, data, "y", "s", top=[1])["precision"].item() == 1


def test_an_average_of_scores_runs_over_labels_and_sums_counts(run):
    data = {"y": [0, 1, 2], "a": [1, 0, 0], "b": [0, 1, 0], "c": [1, 1, 0]}
    arguments = {"average": "macro", "labels": [0, 1], "metrics": ["roc_auc", "negatives"]}
    result = run(imb.ranking, data, "y", dict(enumerate("abc")), **arguments)
    assert result.row(0) == (3, 1, 4)
