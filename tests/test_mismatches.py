"""Labels that do not match are refused; the advice works; and correct data still passes."""

import polars as pl
import pytest

import polars_imb as imb
from polars_imb._call.mismatches import MISSING_MARKERS
from tests.reference import approx
from tests.test_errors import expression_fails

IS_HIGH = pl.Series([1, 1, 1, 0, 0, 0, 0, 0, 0, 0])
FLAGS = pl.Series([1, 1, 0, 1, 0, 0, 0, 0, 0, 0])


def coded(bits, low, high):
    return bits.replace_strict([0, 1], [low, high])


@pytest.mark.parametrize(
    ("y", "p", "arguments"),
    [
        (coded(IS_HIGH, -1, 1), FLAGS, {}),
        (coded(IS_HIGH, -1.0, 1.0), FLAGS.cast(pl.Boolean), {}),
        (coded(IS_HIGH, -1, 1), pl.Series([False] * 10), {}),
        (IS_HIGH, coded(FLAGS, -1, 1), {}),
        (coded(IS_HIGH, 1, 2), FLAGS, {"positive": 2}),
        (coded(IS_HIGH, 2, 4), FLAGS, {}),
        (coded(IS_HIGH, 2, 4), FLAGS, {"positive": 4}),
    ],
)
def test_classes_that_are_numbered_differently(run, y, p, arguments):
    data, sentence = pl.DataFrame({"y": y, "p": p, "g": 1}), "their labels do not match.*labels="
    run.fails(sentence, imb.summary, data, "y", "p", metrics="accuracy", **arguments)
    run.fails(sentence, imb.report, data, "y", "p", group_by="g")
    run.fails(sentence, imb.confusion, data, "y", "p")
    expression_fails(run, sentence, pl.concat([data] * 3), imb.accuracy("y", "p", **arguments))
    labels = sorted({*y, *p})
    result = run(imb.summary, data, "y", "p", metrics="accuracy", labels=labels, **arguments)
    declared = imb.accuracy("y", "p", labels=labels, **arguments)
    assert run.select(pl.concat([data] * 3), declared).item() == approx(result["accuracy"].item())


@pytest.mark.parametrize(("offset", "sentence"), [(1, "do not match"), (5, "no label in common")])
def test_many_classes_that_are_numbered_differently(run, offset, sentence):
    p = pl.Series([0, 1, 2] * 10)
    data = {"y": p + offset, "p": p, "w": 1 / 30}
    run.fails(sentence, imb.report, data, "y", "p")
    run.fails(sentence, imb.summary, data, "y", "p", weight="w", positive=1)


@pytest.mark.parametrize(
    ("y", "p", "arguments", "accuracy"),
    [
        (coded(IS_HIGH, -1, 1), FLAGS, {"positive": 1}, 0.8),
        (coded(IS_HIGH, 2, 4), FLAGS.cast(pl.Boolean), {"positive": 4}, 0.8),
        (coded(IS_HIGH, 1, 2), coded(FLAGS, 1, 2), {}, 0.8),
        (coded(IS_HIGH, -1, 1), [-1] * 10, {}, 0.7),
        ([0, 1, 2] * 20, [0, 1, 0] * 20, {}, 2 / 3),
        ([1] * 10, FLAGS, {}, 0.3),
        ([1, 2, 3], [0, 1, 2], {}, 0),
        (["none", "na", "1.5"], ["none", "na", "1.50"], {}, 2 / 3),
    ],
)
def test_correct_data_passes(run, y, p, arguments, accuracy):
    data = {"y": y, "p": p}
    assert run(imb.summary, data, "y", "p", metrics="accuracy", **arguments)[0, 1] == approx(
        accuracy
    )
    assert run.select(data, imb.accuracy("y", "p", **arguments)).item() == approx(accuracy)


def test_a_small_group_may_lack_classes_by_chance(run):
    data = {"g": [1, 1, 2, 2], "y": [1, 2, 0, 2], "p": [0, 1, 0, 2]}
    by_group = run(lambda frame: frame.group_by("g").agg(imb.accuracy("y", "p")).sort("g"), data)
    assert by_group["accuracy"].to_list() == [0, 1]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize(
    ("right", "variant", "sentence"),
    [
        ("fraud", "Fraud", "letter case"),
        ("fraud", "fraud\xa0", "surrounding spaces"),
        ("caf\xe9", "cafe\u0301", "Unicode form"),
        ("a b", "a\xa0b", "Unicode form"),
        ("fraud", "fra\u200bud", "invisible character"),
        ("fraud", "\ufefffraud", "invisible character"),
        ("1", "1.0", "trailing '.0'"),
    ],
)
def test_one_label_written_in_two_ways(run, right, variant, sentence, dtype):
    data = pl.DataFrame({"y": ["ok", right], "p": ["ok", variant], "s": [0.1, 0.9], "g": 1})
    typed = data.cast({"y": dtype, "p": dtype})
    run.fails(sentence, imb.summary, typed, "y", "p", positive=right)
    run.fails(sentence, imb.report, typed, "y", "y", labels=["ok", variant])
    for expr in [
        imb.accuracy("y", "y", positive=variant),
        imb.f1("y", "p", average="macro"),
        imb.roc_auc("y", "s", positive=variant),
        imb.brier("y", "s", positive=variant),
    ]:
        expression_fails(run, sentence, typed, expr)
    declared = data.with_columns(pl.col("y").cast(pl.Enum(["ok", right, variant])))
    assert run(imb.summary, declared, "y", "p", positive=right)["recall"].item() == 0
    assert run.select(declared, imb.recall("y", "p", positive=right)).item() == 0


SCORE_FUNCTIONS = [imb.ranking, imb.sweep, imb.best_threshold, imb.gains, imb.calibration]


@pytest.mark.parametrize("marker", MISSING_MARKERS)
def test_text_that_stands_for_a_missing_label(run, marker):
    data = pl.DataFrame({"y": ["ok", "fraud", marker], "s": [0.1, 0.5, 0.9], "g": 1})
    sentence, labels = "looks like a missing value", ["ok", "fraud", marker]
    run.fails(sentence, imb.ranking, data, "y", "s", positive="fraud", ignore_nulls=True)
    run.fails(sentence, imb.summary, data, "y", "y", average="macro")
    run.fails(sentence, imb.report, data, "y", "y", labels=["ok", "fraud"])
    expression_fails(run, sentence, data, imb.roc_auc("y", "s", positive="fraud"))
    assert marker in run(imb.report, data, "y", "y")["label"]
    assert marker in run(imb.confusion, data, "y", "y")["y_true"]
    assert run(imb.ranking, data, "y", "s", positive=marker)["roc_auc"].item() == 1
    assert run.select(data, imb.roc_auc("y", "s", positive="fraud", labels=labels)).item() == 0.5


@pytest.mark.parametrize("function", SCORE_FUNCTIONS)
@pytest.mark.parametrize(("y", "positive"), [(["a", "b"], "c"), ([1, 2], 3)])
def test_labels_declare_an_absent_positive_in_every_function(run, function, y, positive):
    data = {"y": y, "s": [0.1, 0.9]}
    run.fails("occurs nowhere.*labels=", function, data, "y", "s", positive=positive)
    result = run(function, data, "y", "s", positive=positive, labels=[*y, positive])
    assert result["positives" if "positives" in result.columns else "tp"].sum() == 0


@pytest.mark.parametrize(("y", "positive"), [(["ok", "fraud"], "frod"), ([1, 2], 3)])
def test_an_expression_is_null_where_the_positive_may_be_misspelt(run, y, positive):
    def values(data, **more):
        functions = {imb.accuracy: "y", imb.specificity: "y", imb.brier: "s", imb.tn: "y"}
        exprs = (f("y", other, positive=positive, **more) for f, other in functions.items())
        return run.select(data, *exprs).row(0)

    data = pl.DataFrame({"y": y, "s": [0.5, 0.5]})
    assert values(data) == (None, None, None, 2)
    assert values(data, labels=[positive]) == (1, 1, 0.25, 2)
    assert values(data[:1]) == (1, 1, 0.25, 1)


@pytest.mark.parametrize("function", [imb.ranking, imb.gains, imb.calibration])
@pytest.mark.parametrize(("y", "keys"), [([1, 2, 3], [0, 1, 2]), (list("abc"), list("abx"))])
def test_a_mapping_whose_keys_are_not_the_labels(run, function, y, keys):
    data, scores = {"y": y, "s": [0.1, 0.5, 0.9]}, dict.fromkeys(keys, "s")
    run.fails("occur nowhere.*none for its labels", function, data, "y", scores)
    assert run(function, data, "y", scores, labels=keys)["label"].n_unique() == 3
    assert run(function, data, "y", dict.fromkeys(y[:2], "s"))["label"].n_unique() == 2
