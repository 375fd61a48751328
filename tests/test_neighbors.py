"""How `VDM.neighbors` breaks ties. `test_vdm.py` checks the distances."""

import itertools
import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import chisquare

import polars_imb as imb
from polars_imb.vdm import nearest

#: "mid" is as far from "low" as from "high".
LINE = pl.DataFrame({"f": ["low", "mid", "mid", "high"], "y": [0, 0, 1, 1]}).imb.fit_vdm("f", "y")


def rows(**counts):
    return pl.DataFrame({"f": np.repeat(list(counts), list(counts.values()))})


def switches(codes):
    """Features that each add 0 or 4 to a distance, so that many unlike rows tie."""
    frame = pl.DataFrame(codes)
    ends = pl.DataFrame({name: [0, 1] for name in [*frame.columns, "y"]})
    return imb.fit_vdm(ends, frame.columns, "y"), frame


@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_by_label_favours_no_class(descending):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 4, (2, 5000))
    df = pl.DataFrame({"a": a, "b": b, "y": rng.random(5000) < 0.1 + 0.08 * a})
    df = df.sort("y", descending=descending)
    found = df.imb.fit_vdm(["a", "b"], "y").neighbors(df)
    assert df["y"][found["neighbor"]].mean() == pytest.approx(df["y"].mean(), abs=0.01)
    assert found["neighbor"].n_unique() > 4900


def test_every_order_of_the_ties_is_as_likely():
    found = LINE.neighbors(rows(mid=6000), rows(low=3, mid=2, high=1), n_neighbors=4)
    draws, counts = np.unique(found["neighbor"].reshape((-1, 4)), axis=0, return_counts=True)
    orders = itertools.product(
        itertools.permutations([3, 4]), itertools.permutations([0, 1, 2, 5], 2)
    )
    assert draws.tolist() == [[*near, *far] for near, far in orders]
    assert chisquare(counts).pvalue > 0.001


def test_a_row_draws_evenly_from_the_other_rows():
    found = pl.concat(LINE.neighbors(rows(mid=4), n_neighbors=2, seed=s) for s in range(150))
    counts = found.group_by("row", "neighbor").len().sort("row", "neighbor")
    assert counts.drop("len").rows() == list(itertools.permutations(range(4), 2))
    assert chisquare(counts["len"]).pvalue > 0.001


def test_only_the_seed_decides_the_draw(monkeypatch):
    vdm, df = switches(np.random.default_rng(0).integers(0, 2, (700, 9)))
    first = vdm.neighbors(df, seed=0)
    other = vdm.neighbors(df, seed=1)
    assert other["distance"].equals(first["distance"])
    assert not other["neighbor"].equals(first["neighbor"])
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 5)
    for limit, value in {"_MAX_PAIRS": 200, "_DRAWS": 1, "WIDTH": 100}.items():
        monkeypatch.setattr(nearest, limit, value)
    assert_frame_equal(vdm.neighbors(df), first)


def test_memory_stays_bounded_when_all_unlike_rows_tie(monkeypatch):
    halves = np.array([row for row in itertools.product([0, 1], repeat=14) if sum(row) == 7])
    others = np.array(list(itertools.product([0, 1], repeat=9)))
    vdm, reference = switches(np.pad(halves, [(0, 0), (0, 9)]))
    _, query = switches(np.pad(others, [(0, 0), (14, 0)]))
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 1)
    tracemalloc.start()
    found = vdm.neighbors(query, reference)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found["neighbor"].n_unique() > 1500
    assert peak < 70e6  # all pairs at once take twice that


@pytest.mark.parametrize("seed", [-1, 0.5, None])
def test_a_wrong_seed_is_refused(seed):
    with pytest.raises(ValueError, match="seed must be a whole number"):
        LINE.neighbors(rows(mid=9), seed=seed)
