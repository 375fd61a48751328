"""weak_segments, against brute force, other libraries' statistics and seeded simulations."""

import re
import tracemalloc
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from tqdm import tqdm

import polars_imb as imb
from polars_imb._call.columns import Input
from polars_imb._counts import batches
from polars_imb._formulas.metric import METRICS
from polars_imb._weak import judged, profile
from polars_imb._weak.evidence import log_tail

c = pl.col
FEATURES = ["channel", "shop", "country", "value", "age", "hour"]
SAMPLING = {"weight": "w", "weight_kind": "sampling"}
WEB_IN_3 = '"channel" = \'web\' AND "shop" = 3'


def features(rng, size):
    """About 4,000 segments at depth 2, many of them tiny."""
    return pl.DataFrame(
        {
            "channel": rng.choice(["app", "phone", "store", "web"], size),
            "shop": rng.integers(0, 8, size),
            "country": pl.Series(rng.zipf(1.5, size) % 40).cast(pl.String),
            **{name: rng.normal(size=size) for name in ("value", "age", "hour")},
        }
    )


def simulated(seed, *faults, size=4000, rate=0.1, positives=1.0, clusters=None, alike=0.3):
    """A model that errs at `rate`, and on half of the other rows of each fault as well."""
    rng = np.random.default_rng(seed)
    frame, rates = features(rng, size), np.full(size, rate)
    if clusters:  # of unequal sizes, each with its own rate and half of the features
        shares = rng.lognormal(0, 0.7, clusters)
        customer = rng.choice(clusters, size, p=shares / shares.sum())
        own = features(rng, clusters).select("shop", "country", "age")[customer]
        frame = frame.with_columns(*own, customer=customer)
        rates = rng.beta(rate * (1 / alike - 1), (1 - rate) * (1 / alike - 1), clusters)[customer]
    for fault in faults:
        rates = np.where(frame.select(pl.sql_expr(fault)).to_series(), (1 + rates) / 2, rates)
    y = rng.random(size) < positives
    return frame.with_columns(y=y, pred=y ^ (rng.random(size) < rates))


def find(frame, features=FEATURES, **options):
    return frame.imb.weak_segments("y", "pred", features, **options)


def without_cuts(segments):
    return sorted(re.sub(r"([<>]=?) \S+", r"\1", segment) for segment in segments)


@pytest.fixture(scope="module")
def faulty():
    frame = simulated(0, WEB_IN_3, "value > 1.1", size=12_000, positives=0.5)
    rng = np.random.default_rng(1)
    return frame.with_columns(
        n=rng.integers(0, 4, frame.height), w=rng.lognormal(size=frame.height)
    )


@pytest.fixture
def small_batches(monkeypatch):
    """Reads a lazy frame in several batches."""
    monkeypatch.setattr(batches, "BATCH_ROWS", 2500)
    monkeypatch.setattr(batches, "BATCH_ROWS", 5000)
    monkeypatch.setattr(judged, "MAX_HELD_BYTES", 0)


# Simulations

RATES = (0.01, 0.3, 0.9)


def noise(kind, seed, rate):
    """A frame with no weak segment, and the arguments that describe it."""
    if kind.endswith("clusters"):
        clusters, alike = (30, 0.1) if kind == "few clusters" else (400, 0.3)
        return simulated(seed, rate=rate, clusters=clusters, alike=alike), {"cluster": "customer"}
    if kind == "down-sampled":
        frame = simulated(seed, rate=rate, positives=0.3)
        weight = pl.when("y").then(1).otherwise(50)
        return frame.with_columns(w=weight), {**SAMPLING, "metric": "precision"}
    if kind == "unevenly sampled":  # few right rows kept in one shop, or few errors elsewhere
        frame = simulated(seed, rate=rate, size=12_000)
        is_thinned = (c("shop") == 5) & c("pred") if seed % 2 else (c("shop") != 5) & ~c("pred")
        frame = frame.with_columns(w=pl.when(is_thinned).then(30).otherwise(1))
        chance = pl.Series(np.random.default_rng([seed, 1]).random(frame.height))
        return frame.filter(c("w") * chance < 1), SAMPLING
    frame = simulated(seed, rate=rate)
    if kind == "skewed weights":
        weights = np.random.default_rng([seed, 1]).lognormal(0, 1.5, frame.height)
        return frame.with_columns(w=weights), SAMPLING
    return frame, {"group_by": pl.int_range(pl.len()) % 5} if kind == "groups" else {}


def false_alarms(kind, rate, runs):
    cases = (noise(kind, seed, rate) for seed in range(runs))
    return sum(find(frame, top=1, **options).height > 0 for frame, options in cases) / runs


@pytest.mark.parametrize("rate", RATES)
def test_noise_seldom_raises_an_alarm(rate):
    assert false_alarms("independent", rate, 100) <= 0.07


@pytest.mark.parametrize(
    "kind",
    [
        "groups",
        "skewed weights",
        "down-sampled",
        "unevenly sampled",
        "many clusters",
        "few clusters",
    ],
)
def test_nor_does_noise_in_groups_weights_or_clusters(kind):
    assert np.mean([false_alarms(kind, rate, 30) for rate in RATES]) <= 0.07


def test_the_simulated_clusters_do_fool_a_search_that_ignores_them():
    assert sum(find(simulated(seed, clusters=400), top=1).height for seed in range(10)) >= 9


PLANTED = {
    "text": ["\"channel\" = 'web'"],
    "two values": [WEB_IN_3],
    "between deciles": ['"value" >= 1.04'],
    "two cuts": ['"value" >= 0.67 AND "age" < -0.4'],
    "two faults": ['"shop" = 5', '"channel" = \'app\' AND "value" >= 1.04'],
    "two overlapping": ['"value" >= 1.04', '"hour" < -1.1'],
}


def exact_finds(faults, runs, clusters=None):
    """The share of runs that list the planted faults first, and no parent or child of theirs."""
    found, options = 0, {"cluster": "customer"} if clusters else {}
    for seed in range(runs):
        result = find(simulated(seed, *faults, size=8000, clusters=clusters), **options)
        first, others = result["segment"][: len(faults)], result["segment"][len(faults) :]
        terms = [set(segment.split(" AND ")) for segment in without_cuts(faults)]
        extras = [set(segment.split(" AND ")) for segment in without_cuts(others)]
        is_repeated = any(a <= b or b <= a for a in terms for b in extras)
        found += without_cuts(first) == without_cuts(faults) and not is_repeated
    return found / runs


@pytest.mark.parametrize("name", PLANTED)
def test_planted_faults_come_first_and_once(name):
    assert exact_finds(PLANTED[name], 15) >= 0.9


def test_planted_faults_show_through_clusters():
    assert exact_finds(PLANTED["two faults"], 15, clusters=2000) >= 0.9


def test_a_fault_in_a_lightly_weighted_stratum_keeps_its_evidence():
    frame = simulated(0, "shop = 5").with_columns(w=pl.when(c("shop") == 5).then(1).otherwise(200))
    for pred in (c("pred"), c("pred") & (c("shop") != 5)):
        result = find(frame.with_columns(pred=pred), **SAMPLING)
        assert result["segment"].to_list() == ['"shop" = 5']


def test_one_bad_cluster_is_no_weak_segment():
    frame = simulated(0, "shop = 5").with_columns(
        customer=pl.when(c("shop") == 5).then(-1).otherwise(pl.int_range(pl.len()))
    )
    assert (find(frame).height, find(frame, cluster="customer").height) == (1, 0)


def test_a_gradual_fault_is_listed_once():
    frame = simulated(0, size=30_000)
    chance = np.random.default_rng(1).random(frame.height)
    frame = frame.with_columns(pred=1 / (1 + (2 - c("value")).exp()) < pl.Series(chance))
    assert without_cuts(find(frame)["segment"]) == ['"value" >=']


def test_a_fault_round_a_worse_one_is_listed_too():
    frame = simulated(0, size=20_000, rate=0.02).with_row_index()
    is_web = c("channel") == "web"
    missed = is_web & ((c("shop") == 3) | (c("index") % 12 == 0))
    result = find(frame.with_columns(pred=c("pred") & ~missed))
    assert result["segment"].to_list() == [WEB_IN_3, "\"channel\" = 'web'"]


# The figures


@pytest.mark.parametrize("metric", [n for n, m in METRICS.items() if m.proportion and m.better])
@pytest.mark.parametrize("weight", [None, "w"])
def test_the_figures_are_those_of_the_rows_that_the_sql_selects(faulty, metric, weight):
    result = find(faulty, metric=metric, **(SAMPLING if weight else {}))
    assert result.columns == ["segment", "count", "estimate", "reference", "excess", "p_value"]
    assert result.height
    assert result["p_value"].is_sorted()
    assert result["p_value"].max() <= 0.05
    for row in result.iter_rows(named=True):
        outside, inside = faulty.imb.summary(
            "y",
            "pred",
            group_by=pl.sql_expr(row["segment"]),
            weight=weight,
            metrics=[metric, "tp", "fp", "fn", "tn"],
        ).iter_rows(named=True)
        hits, misses = METRICS[metric].proportion
        judged = sum(inside[n] for n in hits + misses)
        judged = judged if METRICS[metric].per_class else inside["count"]
        expected = [inside["count"], inside[metric], outside[metric]]
        expected.append(abs(inside[metric] - outside[metric]) * judged)
        assert list(row.values())[1:5] == pytest.approx(expected)


@pytest.mark.parametrize(
    "table", [[[30, 20], [900, 50]], [[1, 4], [990, 5]], [[5, 95], [200, 700]]]
)
def test_the_p_value_is_a_corrected_g_test_times_the_segments_tried(table):
    cells = {"x": [True, True, False, False], "pred": [True, False] * 2, "n": np.ravel(table)}
    frame = pl.DataFrame(cells).with_columns(y=True)
    result = find(frame, ["x"], weight="n", weight_kind="frequency")
    two_sided = stats.chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert result["p_value"].item() == pytest.approx(two_sided / 2 * 2, rel=1e-9, abs=0)
    stricter = find(frame, ["x"], weight="n", weight_kind="frequency", level=0.9999)
    assert stricter.height == (two_sided < 1e-4)


def test_tiny_p_values_keep_their_order():
    z = np.array([0, 1, 29.9, 30.1, 100, 5000])
    assert log_tail(z) == pytest.approx(stats.norm.logsf(z), rel=1e-5)


def test_frequency_weights_are_repeated_rows(faulty):
    frame = faulty.with_columns(customer=pl.int_range(pl.len()) // 3)
    repeated = frame[np.repeat(np.arange(frame.height), frame["n"])]
    for options in ({}, {"cluster": "customer"}):
        result = find(frame, weight="n", weight_kind="frequency", **options)
        assert result.height >= 2
        assert_frame_equal(result, find(repeated, **options), abs_tol=0)


def test_equal_sampling_weights_and_clusters_of_one_row_change_no_evidence(faulty):
    plain = find(faulty).drop("count", "excess")
    weighted = find(faulty.with_columns(w=1e6), **SAMPLING)
    for result in (weighted, find(faulty, cluster=pl.int_range(pl.len()))):
        assert_frame_equal(result.drop("count", "excess"), plain, abs_tol=0)


def test_top_and_depth(faulty):
    assert without_cuts(find(faulty)["segment"]) == [WEB_IN_3, '"value" >=']
    assert_frame_equal(find(faulty, top=1), find(faulty).head(1))
    assert not find(faulty, depth=1)["segment"].str.contains("AND").any()
    fault = f'{WEB_IN_3} AND "value" >= 0'
    result = find(simulated(0, fault, size=20_000), ["channel", "shop", "value"], depth=9)
    assert without_cuts(result["segment"]) == without_cuts([fault])


@pytest.mark.parametrize("options", [{}, {"cluster": pl.int_range(pl.len()) // 2}])
def test_each_group_has_its_own_segments_and_reference(options):
    parts = {"b": simulated(1, "shop = 1", "shop = 6"), "a": simulated(2, rate=0.5)}
    parts[None] = simulated(3, "shop = 2")
    frame = pl.concat(part.with_columns(group=pl.lit(k, pl.String)) for k, part in parts.items())
    result = find(frame, group_by="group", **options)
    assert result["group"].to_list() == ["b", "b", None]
    alone = pl.concat(find(parts[key]) for key in ("b", None))
    assert_frame_equal(result.drop("group", "p_value"), alone.drop("p_value"))
    assert find(frame, group_by="group", top=1, **options)["group"].to_list() == ["b", None]


def test_thresholds_text_labels_and_missing_values(faulty):
    expected = find(faulty)
    scored = faulty.with_columns(pred=c("pred") * 0.5 + 0.1, cut=0.6)
    best = scored.imb.best_threshold("y", "pred", group_by="channel")
    for threshold in (0.6, "cut", best):
        assert_frame_equal(find(scored, threshold=threshold), expected)
    named = faulty.with_columns(c("y", "pred").replace_strict({True: "fraud", False: "ok"}))
    assert_frame_equal(find(named, positive="fraud"), expected)
    assert_frame_equal(find(named, metric="accuracy"), find(faulty, metric="accuracy"))
    holes = pl.concat([faulty, faulty.head(500).with_columns(pred=None)], how="vertical_relaxed")
    assert_frame_equal(find(holes, ignore_nulls=True), expected)
    with pytest.raises(ValueError, match="'pred' has null"):
        find(holes.lazy())


def test_a_selector_leaves_out_what_other_arguments_read(faulty):
    frame = faulty.with_columns(score=c("pred").cast(pl.Float64), cut=c("pred") * 0.1 + 0.5)
    frame = frame.drop("pred", "n", "w")
    search = partial(frame.imb.weak_segments, "y", cs.by_name("score") * 1, threshold="cut")
    assert_frame_equal(search(cs.all()), find(faulty))
    assert_frame_equal(search(pl.all()), find(faulty))
    assert search(["score"])["segment"].to_list() == ['"score" = 0.0']


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("group_by", [None, "n"])
def test_nothing_to_find_gives_an_empty_table(faulty, lazy, group_by):
    empty = find(faulty, group_by=group_by).clear()
    for frame in (
        faulty.clear(),
        faulty.with_columns(y=False),
        faulty.with_columns(pred="y"),
        faulty.with_columns(pred=False),
        faulty.with_columns(**dict.fromkeys(FEATURES)),
        faulty.with_columns(**dict.fromkeys(FEATURES, 1)),
    ):
        assert_frame_equal(find(frame.lazy() if lazy else frame, group_by=group_by), empty)


def test_nan_in_rows_that_are_not_judged_stays_out_of_a_cut(faulty):
    frame = faulty.with_columns(value=pl.when("y").then("value").otherwise(np.nan))
    segment, size = find(frame, ["value"]).row(0)[:2]
    rows = frame.filter(pl.sql_expr(segment))
    assert rows.height == size
    assert rows["y"].all()


# Scale


@pytest.mark.parametrize(
    "options",
    [{}, {"metric": "accuracy", "group_by": "n"}, SAMPLING, {"cluster": c("w").round(3)}],
)
def test_batches_and_row_order_change_nothing(faulty, options, request):
    expected = find(faulty, **options)
    assert expected.height >= 2
    request.getfixturevalue("small_batches")
    shuffled = faulty.sample(fraction=1, shuffle=True, seed=0)
    for frame in (shuffled, shuffled.lazy()):
        assert_frame_equal(find(frame, **options), expected, abs_tol=0)


def test_blurred_deciles_are_close_and_do_not_depend_on_batches():
    numbers = np.random.default_rng(0).lognormal(0, 3, 400_000) - 1
    whole = profile.Histogram.of(numbers, None)
    assert len(whole.lowest) <= profile.MAX_BUCKETS
    shares = [(numbers < cut).mean() for cut in whole.deciles()]
    assert shares == pytest.approx(np.arange(1, 10) / 10, abs=0.001)
    lowest, counts, blurs = zip(
        *(profile.Histogram.of(part, None) for part in np.split(numbers, [10, 300_000])),
        strict=True,
    )
    added = profile.Histogram.of(np.concatenate(lowest), np.concatenate(counts), max(blurs))
    assert added.deciles().tolist() == whole.deciles().tolist()


def test_a_feature_named_like_a_pattern_is_refused(faulty):
    with pytest.raises(ValueError, match=r"'\^a\$' would be taken for a pattern.*rename it"):
        find(faulty.rename({"value": "^a$"}), cs.by_name("^a$"))


def test_ids_give_no_condition_and_take_no_memory(faulty):
    row = pl.int_range(pl.len())
    frame = faulty.with_columns(id=row.cast(pl.String), other=pl.format("x{}", row))
    tracemalloc.start()
    result = find(frame, [*FEATURES, "id", "other"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_frame_equal(result, find(faulty))
    assert peak < 20e6


@pytest.mark.usefixtures("small_batches")
def test_a_common_value_is_found_among_too_many_to_keep(monkeypatch):
    monkeypatch.setattr(profile, "MAX_TEXTS", 100)
    name = pl.when(c("shop") == 5).then(-1).otherwise(pl.int_range(pl.len()) // 3).cast(pl.String)
    frame = simulated(0, "shop = 5", size=10_000).with_columns(x=name)
    assert find(frame.lazy(), ["x"])["segment"].to_list() == ["\"x\" = '-1'"]
    assert (
        profile.Profile.of(Input("", "x", pl.String(), c("x")), frame, frame).values.height <= 100
    )


def test_a_search_too_large_is_refused():
    def unreadable():
        raise AssertionError("no row should be read")

    schema = dict.fromkeys(["y", "pred", *map(str, range(100))], pl.Boolean)
    with pytest.raises(ValueError, match=r"100 features at depth=3 make 166,750 .* lower depth"):
        find(pl.defer(unreadable, schema=schema), cs.all(), depth=3)
    row = pl.int_range(20_000)
    frame = pl.select(y=True, pred=row % 7 > 0, a=row % 4000, b=row // 4).cast(
        {cs.integer(): pl.String}
    )
    with pytest.raises(ValueError, match=r"count 20,0\d\d,\d+ segments.*'b', which has 5,000"):
        find(frame, ["a", "b"])


def test_only_a_long_search_shows_progress(faulty, monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    find(faulty.head(100))
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(judged, "tqdm", lambda **options: tqdm(**options | {"delay": 0}))
    find(faulty)
    assert "weak segments: counting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"metric": "f1"}, ValueError, "one proportion with a better direction.*recall"),
        ({"metric": "flag_rate"}, ValueError, "one proportion with a better direction"),
        ({"metric": "roc_auc"}, ValueError, "one proportion with a better direction"),
        ({"metric": ["recall"]}, ValueError, "one proportion with a better direction"),
        ({"metric": "recal"}, ValueError, "did you mean 'recall'"),
        ({"depth": 0}, ValueError, "depth must be a whole number"),
        ({"top": 1.5}, ValueError, "top must be a whole number"),
        ({"level": 95}, ValueError, "level must be"),
        ({"weight": "w"}, ValueError, "needs weight_kind"),
        ({"weight": -c("w"), "weight_kind": "sampling"}, ValueError, "negative"),
        ({"cluster": pl.when("y").then(1)}, ValueError, "cluster column .* has null"),
        ({"y_pred": "w"}, ValueError, "fractional"),
        ({"y_pred": ["pred", "y"]}, TypeError, "one model"),
        ({"features": []}, ValueError, "selects no column"),
        ({"features": [c("age") * 2]}, TypeError, "plain columns"),
        ({"features": [c("age").alias("years")]}, TypeError, "plain columns"),
        ({"features": ["basket"]}, TypeError, "'basket' has dtype List"),
        ({"features": ["nowhere"]}, pl.exceptions.ColumnNotFoundError, "nowhere"),
        ({"group_by": c("n").alias("segment")}, ValueError, "name of an output column"),
    ],
)
def test_wrong_arguments(faulty, arguments, error, message):
    arguments = {"y_true": "y", "y_pred": "pred", "features": FEATURES} | arguments
    with pytest.raises(error, match=message):
        imb.weak_segments(faulty.head(200).with_columns(basket=[1]), **arguments)
