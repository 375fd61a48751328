import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from polars.testing import assert_frame_equal
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from polars_imb.sklearn import VDMEncoder
from tests.reference import approx

RNG = np.random.default_rng(0)
X = pl.DataFrame({"y": RNG.choice(["a", "b", None], 200).tolist(), "n": RNG.integers(0, 4, 200)})
LABELS = np.where(X["n"].to_numpy() + RNG.normal(size=200) > 2.5, "fraud", "ok")
ROWS = X.with_columns(label=LABELS, w=RNG.random(200), customer=RNG.integers(0, 50, 200))
NAMES = ["y_p_fraud", "y_p_ok", "n_p_fraud", "n_p_ok"]
CONTAINERS = {
    "polars": lambda df: df,
    "categorical": lambda df: df.cast({"y": pl.Categorical, "n": pl.Float32}),
    "pandas": lambda df: df.to_pandas(),
    "category": lambda df: df.to_pandas().astype("category"),
    "nullable": lambda df: df.to_pandas().convert_dtypes(),
    "object": lambda df: df.to_pandas().astype(object),
    "numpy": lambda df: df.to_pandas().to_numpy(),
    "list": lambda df: [list(row) for row in df.rows()],
}


def test_it_passes_scikit_learns_checks():
    results = estimator_checks.check_estimator(VDMEncoder(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_it_passes_the_checks_of_names_and_output(check):
    assert getattr(estimator_checks, check)("VDMEncoder", VDMEncoder()) is None


@pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)
def test_it_is_vdm_encode_then_vdm_join(wrap):
    encoder = VDMEncoder(folds=3, seed=2, smoothing=1)
    expected = ROWS.imb.vdm_encode(["y", "n"], "label", folds=3, seed=2, smoothing=1)
    assert encoder.fit_transform(wrap(X), LABELS) == approx(expected[NAMES].to_numpy())
    new = pl.DataFrame({"y": ["a", "unseen", None], "n": [99, 1, None]})
    table = ROWS.imb.vdm_table(["y", "n"], "label", smoothing=1)
    found = pickle.loads(pickle.dumps(encoder)).transform(wrap(new))
    assert found == approx(new.imb.vdm_join(table, unseen="prior")[NAMES].to_numpy())
    assert found[1, 0] == approx((LABELS == "fraud").mean())
    assert encoder.classes_.tolist() == ["fraud", "ok"]


def test_weights_and_groups_reach_it_through_a_pipeline():
    pipeline = make_pipeline(VDMEncoder()).set_output(transform="polars")
    found = pipeline.fit_transform(
        X, LABELS, vdmencoder__sample_weight=ROWS["w"], vdmencoder__groups=ROWS["customer"]
    )
    expected = ROWS.imb.vdm_encode(["y", "n"], "label", weight="w", folds="customer")
    assert_frame_equal(found, expected[NAMES])
    assert X.columns == ["y", "n"]


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_in_a_column_transformer(library):
    rows = CONTAINERS[library](ROWS.drop("label"))
    columns = ColumnTransformer([("vdm", VDMEncoder(), ["y", "n"]), ("kept", "passthrough", ["w"])])
    found = columns.set_output(transform=library).fit_transform(rows, LABELS)
    assert list(found.columns) == [*(f"vdm__{name}" for name in NAMES), "kept__w"]
    pipeline = make_pipeline(columns, LogisticRegression())
    assert cross_val_score(pipeline, rows, LABELS, scoring="roc_auc").mean() > 0.75


def test_a_pipeline_learns_nothing_from_ids():
    ids, y = np.arange(1000)[:, None], np.arange(1000) % 50 == 0
    assert roc_auc_score(y, VDMEncoder().fit(ids, y).transform(ids)[:, 1]) == 1
    assert roc_auc_score(y, VDMEncoder().fit_transform(ids, y)[:, 1]) == 0.5


def test_groups_are_routed():
    expected = ROWS.imb.vdm_encode(["y", "n"], "label", folds="customer")[NAMES].to_numpy()
    with sklearn.config_context(enable_metadata_routing=True):
        encoder, groups = VDMEncoder().set_fit_request(groups=True), ROWS["customer"].to_numpy()
        for outer in [make_pipeline(encoder), ColumnTransformer([("vdm", encoder, ["y", "n"])])]:
            assert outer.fit_transform(X, LABELS, groups=groups) == approx(expected)
        routed = {"cv": GroupKFold(2), "params": {"groups": groups}, "error_score": "raise"}
        cross_val_score(make_pipeline(encoder, LogisticRegression()), X, LABELS, **routed)
        with pytest.raises(ValueError, match="set_fit_request"):
            cross_val_score(make_pipeline(VDMEncoder(), LogisticRegression()), X, LABELS, **routed)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda bins: bins.to_frame(),
        lambda bins: bins.astype(object).to_frame(),
        lambda bins: pd.Series(pd.arrays.IntervalArray(bins.astype(object))).to_frame(),
        lambda bins: bins.to_frame().to_numpy(),
    ],
    ids=["category", "object", "interval", "numpy"],
)
def test_the_bins_of_pd_cut_are_categories(wrap):
    bins = pd.cut(pd.Series([1, 1, 7, 7, 7, None]), [0, 5, 10])
    encoder = VDMEncoder().fit(wrap(bins), [1, 1, 1, 0, 0, 0])
    assert set(encoder.table_["value"]) == {"(0, 5]", "(5, 10]", None}
    assert encoder.transform(wrap(bins[1:3]))[:, 1] == approx(np.array([1, 1 / 3]))


def test_any_pandas_category_is_one():
    days = pd.Series(pd.to_datetime(["2024-01-01", "2024-01-01", "2024-03-01", "2024-03-01"]))
    columns = {"day": days, "month": days.dt.to_period("M"), "bin": pd.cut(days, 2)}
    rows = pd.DataFrame(columns).astype("category")
    assert VDMEncoder().fit(rows, [1, 1, 1, 0]).transform(rows)[2] == approx(np.full(6, 0.5))


def test_classes_are_sorted_however_many_rows():
    y = np.array(["ok", "fraud"] * 600)
    assert VDMEncoder().fit(np.zeros((1200, 1)), y).classes_.tolist() == ["fraud", "ok"]


def test_what_an_encoder_pickled_with_version_0_2_holds_still_transforms():
    """Built here, as no pickle of scikit-learn's or Polars' objects outlasts their versions."""
    table = {"feature": "x0", "value": list("aabb"), "label": [0, 1, 0, 1], "count": [3, 1, 0, 4]}
    table = pl.DataFrame(table).with_columns(probability=pl.col("count") / 4)
    encoder = pickle.loads(b"cpolars_imb.sklearn.encoder\nVDMEncoder\n)\x81.")
    vars(encoder).update(folds=5, seed=0, smoothing=0, n_features_in_=1)
    vars(encoder).update(table_=table, classes_=np.array([0, 1]))
    assert encoder.transform([["a"], ["b"], ["c"]])[:, 1] == approx(np.array([1 / 4, 1, 5 / 8]))


def test_refusals():
    with pytest.raises(TypeError, match="'mixed' is not; convert it to strings"):
        VDMEncoder().fit(pd.DataFrame({"mixed": ["a", 1]}), [0, 1])
    with pytest.raises(ValueError, match="y is continuous"):
        VDMEncoder().fit(X, ROWS["w"])
    with pytest.raises(ValueError, match="feature names should match"):
        VDMEncoder().fit(X, LABELS).transform(X.select("n", "y"))
