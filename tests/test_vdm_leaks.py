"""On noise, no way to call `vdm_encode` gives a feature that predicts the target."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import polars_imb as imb
from polars_imb.vdm.folds import deal_groups, deal_rows

SEEDS = range(40)


def noise(seed, positives=20, rows=1000, classes=2):
    """Each class but 0 has so many rows. No other column has anything to do with the class."""
    rng = np.random.default_rng(seed)
    y = np.zeros(rows, dtype=np.int64)
    y[: positives * (classes - 1)] = np.arange(1, classes).repeat(positives)
    return pl.DataFrame(
        {
            "y": rng.permutation(y),
            "constant": np.zeros(rows, dtype=np.int64),
            "id": np.arange(rows),
            "few": rng.integers(0, 3, rows),
            "sorted": np.arange(rows) // 5,
            "customer": rng.integers(0, rows // 4, rows),
            "shop": rng.integers(0, 25, rows),
            "w": rng.lognormal(0, 1, rows),
        }
    )


@pytest.mark.parametrize("is_lazy", [False, True], ids=["eager", "lazy"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({}, {}),
        ({"positives": 22}, {"smoothing": 10}),
        ({"positives": 22}, {"folds": 20}),
        ({}, {"folds": "customer"}),
        ({}, {"folds": "shop"}),
        ({}, {"weight": "w"}),
        ({}, {"weight": "w", "folds": "customer"}),
        ({"positives": 7, "classes": 12}, {}),
        ({"positives": 7, "classes": 12}, {"folds": "customer"}),
        ({"positives": 1}, {}),
    ],
    ids=str,
)
def test_a_feature_that_says_nothing_gives_every_row_the_same(data, options, is_lazy):
    for seed in range(3):
        df = noise(seed, **data)
        frame = df.lazy() if is_lazy else df
        encoded = (
            imb.vdm_encode(frame, ["constant", "id"], "y", seed=seed, **options).lazy().collect()
        )
        prior = np.average(df["y"] == 1, weights=df["w"] if "weight" in options else None)
        for column in encoded.select("constant_p_1", "id_p_1"):
            assert column.unique().to_list() == [pytest.approx(prior)]  # so its AUC is 0.5


@pytest.mark.parametrize(
    "options",
    [{}, {"folds": "customer"}, {"weight": "w"}, {"folds": "given"}],
    ids=str,
)
def test_noise_does_not_rank_20_positives(options):
    def aucs(seed):
        df = noise(seed).with_columns(given=pl.int_range(pl.len()).shuffle(seed).over("y") % 5)
        encoded = df.imb.vdm_encode(["few", "sorted"], "y", seed=seed, smoothing=5, **options)
        folds = StratifiedKFold(shuffle=True, random_state=seed)
        theirs = TargetEncoder(smooth=5, cv=folds).fit_transform(df[["few"]], df["y"])[:, 0]
        return [roc_auc_score(df["y"], p) for p in [*encoded["sorted_p_1", "few_p_1"], theirs]]

    many_values, few_values, theirs = np.mean([aucs(seed) for seed in SEEDS], axis=0)
    # The mean of 40 AUCs with 20 positives has a standard error of about 0.013.
    assert many_values == pytest.approx(0.5, abs=0.03)
    # Under any folds, a positive lifts its value's rows in the other folds above itself.
    assert theirs - 0.03 < few_values < 0.52


@pytest.mark.parametrize(
    ("feature", "options"),
    [("few", {"folds": "customer"}), ("few", {}), ("sorted", {"smoothing": 5})],
)
def test_a_tree_learns_nothing_from_noise(run, feature, options):
    encoded = run(imb.vdm_encode, noise(0, 400, 20_000), feature, "y", **options)
    x, y = encoded.select(f"{feature}_p_1").to_numpy(), encoded["y"].to_numpy()
    scores = cross_val_predict(DecisionTreeClassifier(), x, y, method="predict_proba")
    assert roc_auc_score(y, scores[:, 1]) == pytest.approx(0.5, abs=0.05)


def test_a_real_signal_survives_and_a_groups_own_rows_are_never_used(run):
    df = noise(0, 200).with_columns(copy="y", own="customer")
    encoded = run(imb.vdm_encode, df, ["copy", "own"], "y", folds="customer")
    assert encoded["copy_p_1"].to_list() == df["y"].to_list()
    assert encoded["own_p_1"].unique().to_list() == [pytest.approx(0.2)]


def test_rows_are_dealt_evenly_across_blocks(monkeypatch):
    monkeypatch.setattr("polars_imb.vdm.folds._BLOCK_ROWS", 64)
    df = noise(0, 7, classes=12).select(target="y", weight=pl.col("w") * (pl.col("few") > 0))
    folds = pl.concat(deal_rows(df.lazy(), pl.Series(range(12)), 5, seed=0))
    sizes = np.zeros((12, 5))
    np.add.at(sizes, (df["target"].to_numpy(), folds.to_numpy()), (df["weight"] > 0).to_numpy())
    assert np.ptp(sizes, axis=1).max() == 1


def test_heavy_rows_are_spread_over_the_folds():
    rows = pl.LazyFrame({"target": [0] * 100, "weight": [1000, *[1] * 19] * 5})
    folds = pl.concat(deal_rows(rows, pl.Series([0]), 5, seed=0))
    assert sorted(folds.gather_every(20)) == [0, 1, 2, 3, 4]


def test_groups_are_dealt_by_their_rarest_class():
    df = noise(0, 20).with_columns(value=pl.int_range(pl.len()).over("y"))
    cells = df.group_by("value", label="y").len("count")
    assert deal_groups(cells, seed=0)[:20].value_counts()["count"].to_list() == [4] * 5


def keep_some(values):
    return pl.Series(np.random.default_rng().random(len(values)) < 0.7)


@pytest.mark.parametrize("spill", [False, True], ids=["memory", "spilled"])
@pytest.mark.parametrize(
    "prepare",
    [
        lambda f: f.filter(pl.col("y").rank("random") > 1000),
        lambda f: f.select(pl.struct("id", "y").value_counts()).unnest("id").unnest("id"),
        lambda f: f.select(pl.struct("id", "y").mode()).unnest("id"),
        lambda f: f.filter(pl.col("y").map_batches(keep_some, pl.Boolean)),
        lambda f: f.unique("id"),
        lambda f: f.select(pl.struct(pl.all()).shuffle().struct.unnest()),
    ],
    ids=["rank", "value_counts", "mode", "python", "unique", "shuffle"],
)
def test_a_source_that_differs_between_reads_acts_as_if_collected(prepare, spill, tmp_path):
    source = prepare(noise(0, 2000, 4000).lazy()).with_columns(pair=pl.col("id") // 2)
    plan = source.imb.vdm_encode(["id", "pair"], "y", spill_dir=tmp_path if spill else None)
    encoded = plan.collect()
    rows = encoded.select(source.collect_schema().names())
    assert_frame_equal(encoded, rows.imb.vdm_encode(["id", "pair"], "y"))
    assert_frame_equal(encoded, plan.collect())


@pytest.mark.parametrize(
    "arguments",
    [
        {"target": "y", "folds": pl.int_range(pl.len()).shuffle() % 5},
        {"target": "y", "folds": pl.int_range(pl.len()).shuffle() % 500},
        {"target": "y", "weight": pl.col("w").shuffle()},
    ],
)
def test_a_random_argument_is_drawn_once(run, arguments):
    encoded = run(imb.vdm_encode, noise(0, 500), "id", **arguments)
    assert encoded["id_p_1"].is_between(0.2, 0.8).all(ignore_nulls=False)
