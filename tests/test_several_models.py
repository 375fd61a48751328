"""Models that are counted together each get the result, or the error, that they have alone."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_imb as imb

TRUTH, FIRST, SECOND = [0, 1, 1, 0, 1, 0], [0, 1, 0, 0, 1, 1], [1, 1, 1, 0, 0, 0]
NUMBERS = {
    "y": pl.Series(TRUTH, dtype=pl.Int8),
    "a": pl.Series(FIRST) == 1,
    "b": pl.Series(SECOND, dtype=pl.UInt64),
    "c": pl.Series(FIRST[::-1], dtype=pl.Float32),
}
INTEGERS = {
    **NUMBERS,
    "b": pl.Series([2**63 + 1, 2**63, 1, 0, 0, 300], dtype=pl.UInt64),
    "c": pl.Series([-1, 1, 1, 0, 0, 0], dtype=pl.Int16),
}
TEXT = {
    "y": pl.Series(list("xyyxyx"), dtype=pl.Enum(["y", "x"])),
    "a": pl.Series(list("xyxxyy"), dtype=pl.Enum(["x", "y", "unused"])),
    "b": pl.Series(list("yyzxxx"), dtype=pl.Categorical),
    "c": list("yyxxyw"),
}
SCORES = {
    "y": TRUTH,
    "a": pl.Series([0.1, 0.7, 0.3, 0.3, 0.9, 0.7], dtype=pl.Float32),
    "b": [2**40 + n for n in (3, 5, 4, 1, 2, 0)],
    "c": pl.Series(FIRST) == 1,
}


def check_each_as_alone(run, function, data, **options):
    data = {**data, "g": [1, 1, 1, 2, 2, 2]}
    together = run(function, data, "y", ["a", "b", "c"], group_by="g", **options)
    for model in "abc":
        alone = run(function, data, "y", model, group_by="g", **options)
        own = together.filter(model=model).drop("model")
        assert_frame_equal(own.cast(alone.schema), alone)


@pytest.mark.parametrize("data", [NUMBERS, INTEGERS, TEXT], ids=["numbers", "integers", "text"])
@pytest.mark.parametrize(
    ("function", "options"),
    [(imb.summary, {"average": "macro", "overall": True}), (imb.report, {}), (imb.confusion, {})],
    ids=["summary", "report", "confusion"],
)
def test_labels_of_different_dtypes(run, function, options, data):
    check_each_as_alone(run, function, data, **options)


@pytest.mark.parametrize("function", [imb.ranking, imb.best_threshold, imb.sweep, imb.gains])
def test_scores_of_different_dtypes(run, function):
    check_each_as_alone(run, function, SCORES)


@pytest.mark.parametrize(
    ("function", "values", "options", "sentence"),
    [
        (imb.summary, [0, 1, 2], {}, "y_pred column 'b' is not Boolean or 0/1"),
        (imb.report, [0, 1, None], {}, "y_pred column 'b' has null"),
        (imb.confusion, [0, 1, 0.5], {}, "y_pred column 'b' has fractional"),
        (imb.ranking, [0, 1, None], {}, "y_score column 'b' has null"),
        (imb.ranking, [0, 1, 2], {"metrics": "brier"}, "y_score column 'b' has values outside"),
        (imb.best_threshold, [0, 1, None], {}, "y_score column 'b' has null"),
        (imb.sweep, [0, 1, None], {}, "y_score column 'b' has null"),
        (imb.calibration, [0, 1, 2], {}, "y_score column 'b' has values outside"),
    ],
)
def test_an_error_names_the_model_at_fault(run, function, values, options, sentence):
    data = pl.DataFrame({"y": [0, 1, 1], "a": [0, 1, 0], "b": values, "c": 1}, strict=False)
    run.fails(sentence, function, data, "y", ["a", "b", "c"], **options)


def test_an_error_in_bounds_names_the_model_at_fault():
    frame = pl.DataFrame({"y": [0, 1, 1], "a": [0, 1, 0], "b": [0, 1, None]})
    with pytest.raises(ValueError, match="'b' has null"):
        imb.intervals(frame, "y", ["a", "b"])
    with pytest.raises(ValueError, match="'b' has null"):
        imb.compare(frame, "y", "a", "b")


@pytest.mark.parametrize("function", [imb.report, imb.confusion])
def test_large_integers_do_not_fall_together_beside_a_model_of_floats(run, function):
    data = {"y": [0, 1, 1], "a": [0.0, 1.0, 1.0], "b": [2**53 + 1, 2**53, 1]}
    run.fails("column 'b' has integers too large", function, data, "y", ["a", "b"])
