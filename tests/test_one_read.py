"""Every call reads its source once, so its result is that of the rows that were read."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_imb as imb
from polars_imb._counts import batches, kept

SIZE = 60
MODELS, FLAGS, CLASSES = ["s", "t"], ["p", "q"], {"a": "s", "b": 1 - pl.col("s")}
OVERALL = {"group_by": "g", "overall": True}


def drawn(seed):
    """Rows with tied scores. Their number, keys, scores and order all depend on the seed."""
    rng = np.random.default_rng(seed)
    size = SIZE + rng.integers(10)
    y, g, h = rng.random(size) < 0.4, rng.integers(0, 2, size), rng.integers(0, 3, size)
    # Both models fail where h is 0, so that there is a weak segment to find.
    s, t = (rng.integers(0, 9, (2, size)) + 8 * (y ^ (h == 0))) / 16
    columns = {"y": y, "s": s, "t": t, "p": s > 0.5, "q": t > 0.5, "g": g + rng.integers(2), "h": h}
    return pl.DataFrame(columns).with_columns(
        w=rng.integers(1, 4, size), label=pl.Series(np.where(y, "a", "b"))
    )


def changing(seed=0):
    """A lazy source that draws other rows at each read; and the rows of the reads so far."""
    reads = []

    def read(columns, predicate, n_rows, batch_size):
        frame = drawn([seed, len(reads)])
        reads.append(frame)
        frame = frame if predicate is None else frame.filter(predicate)
        yield from (
            frame.head(n_rows or frame.height).select(columns or frame.columns).iter_slices(25)
        )

    return pl.io.plugins.register_io_source(read, schema=drawn(0).schema), reads


def call(function, *args, **kwargs):
    return lambda frame: function(frame, *args, **kwargs)


TABLE = pl.DataFrame({"g": [0, 1, 2], "threshold": [0.3, 0.5, 0.7]})
TRAIN = drawn(1)
VDM = imb.fit_vdm(TRAIN, ["g", "h"], "y", unseen="prior")
CALLS = {
    "confusion": call(imb.confusion, "y", "p"),
    "confusion of models": call(imb.confusion, "y", FLAGS, group_by="g", weight="w"),
    "report": call(imb.report, "y", "p"),
    "report of models": call(imb.report, "y", FLAGS, **OVERALL),
    "summary": call(imb.summary, "y", "p"),
    "summary of models": call(imb.summary, "y", FLAGS, average="macro", **OVERALL),
    "summary at a table": call(imb.summary, "y", MODELS, threshold=TABLE, **OVERALL),
    "summary of scores": call(imb.summary, "y", MODELS, threshold=0.5, metrics=["f1", "roc_auc"]),
    "sweep": call(imb.sweep, "y", "s"),
    "sweep of models": call(imb.sweep, "y", MODELS, weight="w", **OVERALL),
    "sweep on a grid": call(imb.sweep, "y", MODELS, thresholds=[0.2, 0.5], **OVERALL),
    "ranking": call(imb.ranking, "y", "s"),
    "ranking of models": call(imb.ranking, "y", MODELS, weight="w", **OVERALL),
    "ranking of probabilities": call(imb.ranking, "y", MODELS, metrics=["brier", "ece"]),
    "ranking in equal bins": call(
        imb.ranking, "y", MODELS, metrics=["roc_auc", imb.metric("ece", bins=3)], **OVERALL
    ),
    "ranking of classes": call(imb.ranking, "label", CLASSES, **OVERALL),
    "ranking of all classes": call(
        imb.ranking,
        "label",
        CLASSES,
        average="macro",
        metrics=["roc_auc", "hand_till_auc", "multiclass_brier"],
    ),
    "best_threshold": call(imb.best_threshold, "y", "s"),
    "best_threshold of models": call(imb.best_threshold, "y", MODELS, **OVERALL),
    "best_threshold by sorting": call(imb.best_threshold, "y", MODELS, maximize="kappa", **OVERALL),
    "best_threshold on a grid": call(imb.best_threshold, "y", MODELS, thresholds=[0.2, 0.5]),
    "gains": call(imb.gains, "y", "s"),
    "gains of models": call(imb.gains, "y", MODELS, amount="w", **OVERALL),
    "gains of classes": call(imb.gains, "label", CLASSES),
    "calibration": call(imb.calibration, "y", "s"),
    "calibration of models": call(imb.calibration, "y", MODELS, bins=3, **OVERALL),
    "calibration of classes": call(imb.calibration, "label", CLASSES),
    "intervals": call(imb.intervals, "y", "p"),
    "intervals of models": call(imb.intervals, "y", MODELS, metrics="roc_auc", **OVERALL),
    "intervals at a table": call(imb.intervals, "y", "s", threshold=TABLE, metrics="recall"),
    "intervals of clusters": call(imb.intervals, "y", "p", metrics="f1", cluster=pl.col("t") * 16),
    "compare": call(imb.compare, "y", "p", "q", metrics="f1", **OVERALL),
    "compare of scores": call(imb.compare, "y", "s", "t", metrics=["roc_auc", "brier"]),
    "gaps": call(imb.gaps, "y", "p", by="h", metrics="recall"),
    "gaps of scores": call(imb.gaps, "y", "s", by="h", metrics="roc_auc", group_by="g"),
    "weak_segments": call(imb.weak_segments, "y", "p", ["h", "t"], metric="accuracy"),
    "weak_segments at a table": call(
        imb.weak_segments, "y", "s", ["h"], metric="accuracy", threshold=TABLE, group_by="g"
    ),
    "vdm_table": call(imb.vdm_table, ["g", "h"], "y", weight="w"),
    "fit_vdm": lambda frame: imb.fit_vdm(frame, ["g", "h"], "y").pairwise(TRAIN.with_columns(g=1)),
    "vdm_encode": call(imb.vdm_encode, ["g", "h"], "y"),
    "vdm_encode by a column": call(imb.vdm_encode, ["g", "h"], "y", folds="w"),
    "vdm_join": call(imb.vdm_join, imb.vdm_table(TRAIN, ["g", "h"], "y"), unseen="prior"),
    "pairwise": VDM.pairwise,
    "pairwise to a reference": partial(VDM.pairwise, TRAIN),
    "neighbors": VDM.neighbors,
    "neighbors in a reference": partial(VDM.neighbors, TRAIN),
    "plot.bounds": lambda frame: imb.plot.bounds(imb.intervals(frame, "y", "p", metrics="f1")),
    "plot.calibration": call(imb.plot.calibration, "y", MODELS, **OVERALL),
    "plot.confusion": call(imb.plot.confusion, "y", FLAGS),
    "plot.confusion of some labels": call(imb.plot.confusion, "h", pl.col("w") - 1, labels=[1]),
    "plot.gains": call(imb.plot.gains, "y", MODELS, **OVERALL),
    "plot.pr": call(imb.plot.pr, "y", MODELS, **OVERALL),
    "plot.roc": call(imb.plot.roc, "y", MODELS, group_by="g"),
    "plot.thresholds": call(imb.plot.thresholds, "y", MODELS, group_by="g"),
}


def rounded(text):
    return round(float(text), 9)


def outcome(name, frame):
    """A call's result as a DataFrame, or the data of its chart."""
    result = CALLS[name](frame)
    if isinstance(result, np.ndarray):
        return pl.DataFrame(result)
    if name.startswith("plot."):
        datasets = result.to_dict(validate=False)["datasets"].values()
        return json.loads(json.dumps(list(datasets)), parse_float=rounded)
    return result.lazy().collect()


def check_one_read(name, seed, is_batched):
    source, reads = changing(seed)
    with pytest.MonkeyPatch.context() as patch:
        if is_batched:
            patch.setattr(batches, "BATCH_ROWS", 25)
            patch.setattr(kept, "MEMORY_BYTES", 0)
        result = outcome(name, source)
    assert len(reads) == 1
    expected = outcome(name, reads[0])
    if isinstance(expected, list):
        assert result == expected
    else:
        assert_frame_equal(result, expected, rel_tol=1e-9, abs_tol=1e-12)
    return result


def test_every_function_of_a_frame_is_listed():
    of_frames = {name for name in imb.__all__ if hasattr(TRAIN.imb, name)}
    assert {"ranking", "fit_vdm"} <= of_frames <= CALLS.keys()
    assert {f"plot.{name}" for name in imb.plot.__all__} <= CALLS.keys()


@pytest.mark.parametrize("is_batched", [False, True], ids=["whole", "batches"])
@pytest.mark.parametrize("name", CALLS)
def test_the_source_is_read_once(name, is_batched):
    assert len(check_one_read(name, 0, is_batched)) > 0


@given(name=st.sampled_from(list(CALLS)), seed=st.integers(1, 2**32), is_batched=st.booleans())
@settings(max_examples=30)
def test_a_changing_source_gives_the_result_of_the_rows_that_were_read(name, seed, is_batched):
    check_one_read(name, seed, is_batched)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
@pytest.mark.parametrize(
    "name", ["report of models", "sweep of models", "sweep on a grid", "vdm_table"]
)
def test_steps_before_and_after_a_call_add_no_read(name, engine):
    def result(frame):
        table = CALLS[name](frame.filter(pl.col("t") > 0.1).with_columns(y=pl.col("w") > 1))
        return table.filter(pl.nth(0).is_not_null())

    source, reads = changing()
    found = result(source).collect(engine=engine)
    assert len(reads) == 1
    assert_frame_equal(found, result(reads[0]))


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Enough rows for several threads to share a float sum, whose last bits then vary."""
    rng, size = np.random.default_rng(0), 200_000
    shop, path = rng.integers(0, 5, size), tmp_path_factory.mktemp("shops") / "rows.parquet"
    y = rng.random(size) < (shop + 1) / 100
    pl.DataFrame(
        {
            "shop": shop,
            "y": y,
            "risk": rng.random(size) + shop / 10,
            "customer": rng.integers(0, 500, size),
            "amount": rng.normal(size=size),
        }
    ).write_parquet(path, row_group_size=5000)
    return pl.scan_parquet(path)


def unsteady(rows, name):
    """The rows, with a column's last bits changed at every read, as a parallel sum's may be."""
    reads = []

    def read(columns, predicate, n_rows, batch_size):
        reads.append(columns)
        frame = rows.with_columns(pl.col(name) * (1 + len(reads) * 2.0**-50)).collect()
        yield (frame if predicate is None else frame.filter(predicate)).select(
            columns or frame.columns
        )

    return pl.io.plugins.register_io_source(read, schema=rows.collect_schema())


def joined(rows, key, aggregation):
    return rows.join(rows.group_by(key).agg(s=aggregation), on=key)


RISK, SHOP = pl.col("risk"), pl.col("shop")
SHOP_SCORES = {
    "joined mean": lambda rows: joined(rows, "shop", RISK.mean()),
    "window mean": lambda rows: rows.with_columns(s=RISK.mean().over("shop")),
    "z-score": lambda rows: rows.with_columns(s=(SHOP - RISK.mean()) / RISK.std()),
}


@pytest.mark.parametrize("score", SHOP_SCORES)
def test_scores_from_a_float_mean_keep_their_ties(shops, score, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 50_000)
    rows, exact = SHOP_SCORES[score](shops), shops.with_columns(s=SHOP).collect()
    for source in (rows, unsteady(rows, "s")):
        assert_frame_equal(imb.ranking(source, "y", "s").collect(), imb.ranking(exact, "y", "s"))
        best = imb.best_threshold(source, "y", "s").collect()
        expected = imb.best_threshold(exact, "y", "s")
        assert_frame_equal(best.drop("threshold"), expected.drop("threshold"))


def test_a_float_mean_can_be_a_key(shops, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 50_000)
    rows = joined(shops, "shop", RISK.mean())
    expected = imb.ranking(shops.collect(), "y", "amount", group_by="shop").drop("shop")
    for source in (rows, unsteady(rows, "s")):
        result = imb.ranking(source, "y", "amount", group_by="s").collect()
        assert_frame_equal(result.drop("s"), expected)


@pytest.mark.parametrize("amount", [RISK.cast(pl.Float32), pl.col("amount")], ids=["f32", "signed"])
def test_scores_may_be_sums_whose_rounding_varies(shops, amount, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 50_000)
    rows = joined(shops, "customer", amount.sum())
    result = imb.ranking(rows, "y", "s").collect()
    assert_frame_equal(result, imb.ranking(rows.collect(), "y", "s"), rel_tol=1e-3)


def test_a_model_in_map_batches_predicts_each_row_once(shops, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 50_000)
    sizes = []

    def predict(risk):
        sizes.append(len(risk))
        return risk.cast(pl.Float32)

    rows = shops.with_columns(s=RISK.map_batches(predict, pl.Float32, is_elementwise=True))
    result = imb.ranking(rows, "y", "s").collect()
    assert sum(sizes) == 200_000
    assert_frame_equal(result, imb.ranking(rows.collect(), "y", "s"))
