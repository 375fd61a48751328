import math
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.metrics.pairwise import ValueDifferenceMetric
from polars.testing import assert_frame_equal

import polars_imb as imb
from tests.reference import approx

APPLES = pl.DataFrame(
    {
        "colour": ["green"] * 10 + ["red"] * 10 + ["blue"] * 10,
        "fruit": ["apple"] * 8 + ["not"] * 5 + ["apple"] * 7 + ["not"] * 9 + ["apple"],
    }
)
COLOURS = pl.DataFrame({"colour": ["green", "red", "blue"]})
APPLE_DISTANCES = np.array([[0, 0.04, 1.96], [0.04, 0, 1.44], [1.96, 1.44, 0]])


@st.composite
def frames(draw):
    row = st.tuples(
        st.sampled_from(["x", "y", "", None]), st.integers(0, 3), st.booleans(), st.integers(0, 2)
    )
    schema = {"a": pl.String, "b": pl.Int64, "c": pl.Boolean, "y": pl.Int64}
    return pl.DataFrame(draw(st.lists(row, min_size=4, max_size=16)), schema, orient="row")


def noise(rows, sizes, seed=0):
    rng = np.random.default_rng(seed)
    columns = {f"f{i}": rng.integers(0, size, rows) for i, size in enumerate(sizes)}
    return pl.DataFrame({**columns, "y": rng.integers(0, 2, rows)})


def share(rows, feature, value, label, smoothing):
    prior = sum(row["y"] == label for row in rows) / len(rows)
    alike = [row["y"] == label for row in rows if row[feature] == value]
    return (sum(alike) + smoothing * prior) / (len(alike) + smoothing) if alike else prior


def assert_nearest(found, matrix, count, *, exclude_self):
    """The smallest distances in order, each to another row, whichever way the ties went."""
    matrix = matrix + np.diag([np.inf] * len(matrix)) if exclude_self else matrix
    assert found["row"].to_list() == np.arange(len(matrix)).repeat(count).tolist()
    assert found["distance"].to_list() == np.sort(matrix)[:, :count].ravel().tolist()
    assert found["distance"].to_list() == matrix[found["row"], found["neighbor"]].tolist()
    assert found.select("row", "neighbor").is_unique().all()


def test_the_apples():
    assert APPLES.imb.fit_vdm(["colour"], "fruit").pairwise(COLOURS) == approx(APPLE_DISTANCES)


def test_the_table(run):
    data = {"b": [1.0, math.nan, None, 1.0], "a": [True] * 4, "y": [2, 2, 1, 3], "w": [1, 1, 2, 0]}
    assert run(imb.vdm_table, data, cs.all(), "y", weight="w").rows() == [
        ("a", "1", 1, 2, 0.5),
        ("a", "1", 2, 2, 0.5),
        ("b", "1", 1, 0, 0),
        ("b", "1", 2, 1, 1),
        ("b", None, 1, 2, 2 / 3),
        ("b", None, 2, 1, 1 / 3),
    ]


def test_a_table_saved_by_version_0_1_still_opens():
    table = pl.scan_parquet(Path(__file__).parent / "fixtures" / "vdm_table_0.1.parquet")
    assert imb.VDM(table).pairwise(COLOURS) == approx(APPLE_DISTANCES)
    assert COLOURS.imb.vdm_join(table)["colour_p_apple"].to_list() == [0.8, 0.7, 0.1]


def test_counts_saved_by_version_0_1_still_open():
    counts = pl.scan_parquet(Path(__file__).parent / "fixtures" / "confusion_0.1.parquet")
    result = counts.imb.summary("y_true", "y_pred", weight="count", positive="apple").collect()
    assert result.select("count", "precision", "recall").row(0) == (30, 0.75, 15 / 16)


def test_no_root_is_taken():
    df = pl.DataFrame({"f": [0] * 4 + [1] * 4, "y": [0, 0, 0, 1, 0, 1, 1, 1]})
    assert df.imb.fit_vdm("f", "y", k=2, r=1).pairwise(df)[0, -1] == 0.5


@given(
    df=frames(),
    k=st.sampled_from([1, 2, 0.5]),
    r=st.sampled_from([1, 2, 2.5]),
    smoothing=st.sampled_from([0, 1.5]),
)
def test_all_three_methods_equal_plain_loops(df, k, r, smoothing):
    rows, classes = df.to_dicts(), set(df["y"])

    def delta(f, a, b):
        return sum(
            abs(share(rows, f, a[f], c, smoothing) - share(rows, f, b[f], c, smoothing)) ** k
            for c in classes
        )

    expected = np.array([[sum(delta(f, a, b) ** r for f in "abc") for b in rows] for a in rows])
    vdm = df.lazy().imb.fit_vdm(cs.all(), "y", k=k, r=r, smoothing=smoothing)
    matrix = vdm.pairwise(df.select("c", "b", "a"))
    assert matrix == pytest.approx(expected, abs=1e-7)
    assert (matrix == matrix.T).all()
    assert not matrix.diagonal().any()
    pairs = df.lazy().join(df.lazy(), how="cross", maintain_order="left_right")
    assert pairs.select(vdm.distance()).collect()["distance"].to_numpy() == approx(matrix.ravel())
    assert_nearest(vdm.neighbors(df, n_neighbors=3), matrix, 3, exclude_self=True)
    assert_nearest(vdm.neighbors(df[:2], df, n_neighbors=4), matrix[:2], 4, exclude_self=False)


@pytest.mark.parametrize("sizes", [[3] * 3, [4] * 12, [3000, 40, 2]])
def test_neighbors_across_blocks(sizes):
    reference = noise(9000, sizes)
    vdm, query = reference.imb.fit_vdm(cs.all(), "y"), reference[:150]
    found = vdm.neighbors(query, reference, n_neighbors=7)
    assert_nearest(found, vdm.pairwise(query, reference), 7, exclude_self=False)
    pairs = reference[found["row"]].hstack(reference[found["neighbor"]].rename(lambda n: n + "2"))
    assert pairs.select(vdm.distance(suffix="2"))["distance"].to_list() == approx(
        found["distance"].to_list()
    )


def test_distance_works_in_filters_and_groups(run):
    vdm = pickle.loads(pickle.dumps(APPLES.imb.fit_vdm(["colour"], "fruit")))
    pairs = COLOURS.join(COLOURS, how="cross")
    assert run(lambda frame: frame.filter(vdm.distance() > 1), pairs).height == 4
    far = run(
        lambda frame: frame.group_by("colour").agg(vdm.distance().max()).sort("colour"), pairs
    )
    assert far["distance"].to_list() == approx([1.96, 1.96, 1.44])


def test_no_rows_to_measure():
    vdm = APPLES.imb.fit_vdm(["colour"], "fruit")
    assert vdm.pairwise(COLOURS[:0], COLOURS).shape == (0, 3)
    assert vdm.pairwise(COLOURS, COLOURS[:0]).shape == (3, 0)
    assert vdm.neighbors(COLOURS[:0], COLOURS).shape == (0, 3)


@pytest.mark.parametrize("name", ["car", "house_votes_84"])
def test_equals_imbalanced_learn(data_folder, name):
    df = pl.read_csv(data_folder / "uci" / f"{name}.csv", infer_schema=False)
    codes = df.select(pl.exclude("class").fill_null("?").rank("dense") - 1).to_numpy()
    expected = ValueDifferenceMetric().fit(codes, df["class"].to_numpy()).pairwise(codes)
    np.testing.assert_allclose(df.imb.fit_vdm(cs.all(), "class").pairwise(df), expected, atol=1e-12)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8, pl.Float32, pl.String, pl.Categorical])
def test_values_match_across_dtypes(run, dtype):
    table = imb.vdm_table(pl.DataFrame({"f": [1, 0, None], "y": [1.0, 0.0, 1.0]}), "f", "y")
    values = pl.Series([None, 0, 1])
    values = values.cast(pl.String).cast(dtype) if dtype == pl.Categorical else values.cast(dtype)
    result = run(imb.vdm_join, {"f": values, "id": [3, 2, 1]}, table.reverse())
    assert result.drop("f").to_dict(as_series=False) == {
        "id": [3, 2, 1],
        "f_p_0": [0, 1, 0],
        "f_p_1": [1, 0, 1],
    }


def test_unseen_values(run):
    table, new = APPLES.imb.vdm_table("colour", "fruit"), {"colour": ["red", "Red", None]}
    # The streaming engine reports whichever unseen value it meets first, so each is tried alone.
    misspelt = {"colour": ["red", "Red"]}
    run.fails("feature column 'colour' has the value 'Red'", imb.vdm_join, misspelt, table)
    run.fails("'colour' has the value null", imb.vdm_join, {"colour": [None]}, table)
    for unseen, expected in [("prior", 16 / 30), ("zero", 0)]:
        result = run(imb.vdm_join, new, table, unseen=unseen)
        assert result["colour_p_apple"].to_list() == [0.7, expected, expected]
        assert imb.VDM(table, unseen=unseen).pairwise(pl.DataFrame(new))[1, 2] == 0
    with pytest.raises(ValueError, match="'Red'"):
        imb.VDM(table).neighbors(pl.DataFrame(new), n_neighbors=1)
    with pytest.raises(pl.exceptions.PolarsError, match=r"\A.*'colour_right' has the value 'z'"):
        run.select({"colour": ["red"], "colour_right": ["z"]}, imb.VDM(table).distance())


def test_names_and_labels_stay_text(run):
    df = pl.DataFrame(
        {"^f.*$": ["a", "b"] * 2, "*": ["{}", "'"] * 2, "y": ["^x$", "*"] * 2, "k": [0, 0, 1, 1]}
    )
    names = [f"{feature}_p_{label}" for feature in ["*", "^f.*$"] for label in ["*", "^x$"]]
    joined = run(imb.vdm_join, df, imb.vdm_table(df, ["^f.*$", "*"], "y"))
    assert joined.columns == [*df.columns, *names]
    assert_frame_equal(run(imb.vdm_encode, df, ["^f.*$", "*"], "y", folds="k"), joined)
    assert imb.fit_vdm(df, ["^f.*$", "*"], "y").pairwise(df)[0].tolist() == [0, 8, 0, 8]


def test_faults_in_the_data(run):
    data = {"f": [1.0, 2.5], "g": [1, 2], "y": [1, None], "z": ["a", "A"]}
    run.fails("feature column 'f' has fractional values.*bin it", imb.vdm_table, data, "f", "g")
    run.fails("target column 'f' has fractional", imb.vdm_table, data, "g", "f")
    run.fails("target column 'y' has null", imb.vdm_table, data, "g", "y")
    run.fails("differ only in letter case", imb.vdm_table, data, "g", "z")
    assert run(imb.vdm_table, data, "g", "y", ignore_nulls=True).rows() == [("g", "1", 1, 1, 1)]
    table = imb.vdm_table(pl.DataFrame({"f": [1], "y": [1]}), "f", "y")
    run.fails("'f' has fractional values", imb.vdm_join, data, table, unseen="prior")


@pytest.mark.parametrize(
    ("call", "error", "sentence"),
    [
        (
            lambda t: imb.vdm_join(APPLES.drop("colour"), t),
            pl.exceptions.ColumnNotFoundError,
            "colour",
        ),
        (
            lambda t: imb.VDM(t).pairwise(APPLES.drop("colour")),
            pl.exceptions.ColumnNotFoundError,
            "colour",
        ),
        (
            lambda t: imb.vdm_join(imb.vdm_join(COLOURS, t), t),
            ValueError,
            "'colour_p_apple', which exists",
        ),
        (lambda t: imb.VDM(APPLES), ValueError, "not a VDM table: it lacks the columns"),
        (lambda t: imb.VDM(t[1:]), ValueError, "not a VDM table.*one row for each"),
        (lambda t: imb.VDM(pl.concat([t, t])), ValueError, "not a VDM table.*one row for each"),
        (lambda t: imb.VDM(t[:-1]), ValueError, "'colour' does not have one row for each"),
        (
            lambda t: imb.VDM(pl.concat([t.with_columns(feature=pl.lit("a"))[:-1], t])),
            ValueError,
            "'a' does not have one row for each",
        ),
        (lambda t: imb.VDM(t.filter(label="not")), ValueError, "do not add up to 1"),
        (lambda t: imb.VDM(t.clear()), ValueError, "has no rows"),
        (lambda t: imb.VDM(t, k=0), ValueError, "k must be a positive number"),
        (lambda t: imb.VDM(t, unseen="skip"), ValueError, "unseen must be"),
        (lambda t: imb.VDM(t).neighbors(COLOURS, n_neighbors=3), ValueError, "only 2 to choose"),
        (
            lambda t: imb.VDM(t).pairwise(pl.concat([APPLES] * 1000)),
            ValueError,
            "7.2 GB.*use neighbors",
        ),
        (lambda t: imb.VDM(t).pairwise(COLOURS, max_bytes=71), ValueError, "3 x 3 distances"),
        (
            lambda t: imb.vdm_table(APPLES, ["fruit"], "fruit"),
            ValueError,
            "'fruit' is also the target",
        ),
        (lambda t: imb.vdm_table(APPLES, cs.numeric(), "fruit"), ValueError, "selects no column"),
        (lambda t: imb.vdm_table(APPLES, "colour", "fruit", smoothing=-1), ValueError, "smoothing"),
        (
            lambda t: imb.vdm_table(APPLES.with_columns(d=date.min), "d", "fruit"),
            TypeError,
            "'d' has dtype Date",
        ),
        (
            lambda t: imb.vdm_encode(APPLES, "colour", "fruit", folds=1),
            ValueError,
            "folds must be 2",
        ),
        (lambda t: imb.vdm_encode(APPLES, "colour", "fruit", folds=21), ValueError, "2 to 20"),
        (lambda t: imb.vdm_encode(APPLES[:0], "colour", "fruit"), ValueError, "fewer than two"),
        (
            lambda t: imb.vdm_encode(APPLES, "colour", "fruit", folds=pl.lit(1)),
            ValueError,
            "fewer than two",
        ),
        (
            lambda t: imb.vdm_encode(APPLES, "colour", "fruit", folds=pl.lit(None, pl.Int8)),
            ValueError,
            "has null",
        ),
    ],
)
def test_refusals(call, error, sentence):
    with pytest.raises(error, match=sentence):
        call(APPLES.imb.vdm_table("colour", "fruit"))


@given(df=frames(), smoothing=st.sampled_from([0, 2]), is_lazy=st.booleans())
@settings(max_examples=25)
def test_encoding_uses_the_other_folds_alone(df, smoothing, is_lazy):
    df = df.with_columns(fold=pl.int_range(pl.len()) % 3)
    frame = df.lazy() if is_lazy else df
    encoded = (
        imb.vdm_encode(frame, cs.all(), "y", folds="fold", smoothing=smoothing).lazy().collect()
    )
    assert encoded.columns == imb.vdm_join(df, imb.vdm_table(df, list("abc"), "y")).columns
    assert_frame_equal(encoded.select(df.columns), df)
    for row in encoded.to_dicts():
        others = df.filter(pl.col("fold") != row["fold"]).to_dicts()
        for feature in "abc":
            for label in set(df["y"]):
                expected = share(others, feature, row[feature], label, smoothing)
                assert row[f"{feature}_p_{label}"] == approx(expected)


def test_encoding_weights_are_repeats_and_lose_no_row(run):
    df = (
        noise(40, [4])
        .with_columns(fold=pl.int_range(40) % 2, w=pl.int_range(40) % 3)
        .with_row_index()
    )
    weighted = run(imb.vdm_encode, df, "f0", "y", folds="fold", weight="w")
    repeats = df.with_columns(n=pl.int_ranges("w")).explode("n", empty_as_null=False).drop("n")
    expected = run(imb.vdm_encode, repeats, "f0", "y", folds="fold").unique(maintain_order=True)
    assert weighted["f0_p_1"].count() == 40
    assert_frame_equal(weighted.filter(pl.col("w") > 0), expected)


def test_the_seed_fixes_the_folds_and_plans_stream_to_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("polars_imb.vdm.folds._BLOCK_ROWS", 128)
    df = noise(500, [20])
    df.write_parquet(tmp_path / "rows.parquet", row_group_size=64)
    scan, out = pl.scan_parquet(tmp_path / "rows.parquet"), tmp_path / "out.parquet"
    encoded = scan.imb.vdm_encode("f0", "y", seed=3, spill_dir=tmp_path / "new [folder]")
    other = scan.imb.vdm_encode("f0", "y", seed=4, spill_dir=tmp_path / "new [folder]")
    assert "Parquet SCAN" in encoded.explain()
    encoded.sink_parquet(out)
    assert_frame_equal(pl.read_parquet(out), df.imb.vdm_encode("f0", "y", seed=3))
    assert not pl.read_parquet(out).equals(other.collect())
    table = scan.imb.vdm_table("f0", "y")
    scan.imb.vdm_join(table).sink_parquet(out)
    assert_frame_equal(pl.read_parquet(out), df.imb.vdm_join(table))


@pytest.mark.parametrize("folds", [5, "group"])
@pytest.mark.parametrize("spill", [False, True])
@pytest.mark.parametrize(
    "dtype",
    [pl.Boolean, pl.Float32, pl.Decimal(5, 0), pl.String, pl.Categorical, pl.Enum(["1", "0"])],
)
def test_encoding_any_target_with_rows_that_do_not_count(tmp_path, dtype, spill, folds):
    i = pl.int_range(120)
    y = pl.when(i % 11 > 0).then(i % 2)
    df = pl.select(
        f=pl.when(i % 2 == 1).then(pl.lit("odd")),
        y=(y if dtype == pl.Boolean else y.cast(pl.String)).cast(dtype),
        w=pl.when(i % 7 > 0).then(i % 3 * 0.7),
        group=pl.date(2020, 1, 1) + pl.duration(days=i // 3),
    )
    options = {"weight": "w", "ignore_nulls": True}
    encoded = df.imb.vdm_encode(
        "f", "y", folds=folds, spill_dir=tmp_path if spill else None, **options
    )
    assert_frame_equal(encoded, df.imb.vdm_join(df.imb.vdm_table("f", "y", **options)))


@pytest.mark.parametrize(
    "arguments",
    [
        {"target": (pl.col("status") == "bad").alias("y")},
        {"target": (pl.nth(1) == "bad").alias("y")},
        {"target": pl.any_horizontal(cs.starts_with("stat").as_expr() == "bad").alias("y")},
        {"target": "n", "weight": pl.len().over("status")},
        {"target": "n", "weight": pl.when(pl.nth(1) == "bad").then(2).otherwise(1)},
    ],
)
def test_a_selector_leaves_out_what_other_arguments_read(run, arguments):
    data = {"f": ["a", "b"] * 10, "status": ["bad", "ok"] * 10, "n": [0, 1] * 10}
    table = run(imb.vdm_table, data, cs.string(), **arguments)
    assert set(table["feature"]) == {"f"}
    assert set(imb.fit_vdm(run.frame(data), cs.string(), **arguments).table["feature"]) == {"f"}
    assert run(imb.vdm_encode, data, cs.string(), **arguments).width == 5
    assert set(run(imb.vdm_table, data, ["f", "status"], **arguments)["feature"]) == {"f", "status"}


def test_a_selector_leaves_out_what_folds_read(run):
    data = {"f": ["a"] * 4, "week": ["a", "a", "b", "b"], "y": [0, 1] * 2}
    encoded = run(imb.vdm_encode, data, cs.all(), "y", folds=(pl.nth(1) == "a").alias("k"))
    assert encoded.columns == [*data, "f_p_0", "f_p_1"]


def test_a_table_that_csv_has_damaged_is_refused(run, tmp_path):
    data = {"zip": ["01234", "99999"], "y": [0, 1]}
    run(imb.vdm_table, data, "zip", "y").write_csv(tmp_path / "table.csv")
    table = run.frame(pl.read_csv(tmp_path / "table.csv"))
    with pytest.raises(ValueError, match=r"'value' has dtype Int64.*Parquet"):
        imb.vdm_join(run.frame(data), table, unseen="prior")
    with pytest.raises(ValueError, match=r"'value' has dtype Int64.*Parquet"):
        imb.VDM(table)


@pytest.mark.parametrize("rows", [1001, 50_000])
def test_an_id_as_target_is_refused(run, rows):
    df = noise(rows, [rows]).with_row_index("id")
    sentence = "target column 'id' has more than 1,000 classes"
    run.fails(sentence, imb.vdm_table, df, ["f0", "y"], "id")
    with pytest.raises(ValueError, match=sentence):
        imb.vdm_encode(run.frame(df), "f0", "id")
    kept = run(imb.vdm_table, df, "y", "id", weight=(pl.col("id") < 1000).alias("w"))
    assert kept["label"].n_unique() == 1000


@pytest.mark.parametrize(("features", "classes"), [(400, 2), (1, 1000)])
def test_a_wide_distance_is_a_shallow_expression(features, classes):
    """Planning takes time in proportion to an expression's size times its depth."""

    def depth(expr):
        return 1 + max(map(depth, expr.meta.pop()), default=0)

    df = noise(1000, [3] * features).with_columns(y=pl.int_range(1000) % classes)
    vdm = df.imb.fit_vdm(cs.all(), "y")
    assert depth(vdm.distance()) < 15
    pairs = df[:3].join(df[:3], how="cross", maintain_order="left_right")
    assert pairs.select(vdm.distance())["distance"].to_numpy() == approx(
        vdm.pairwise(df[:3]).ravel()
    )
