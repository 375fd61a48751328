import inspect
import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn import metrics as imblearn
from imblearn.metrics.pairwise import ValueDifferenceMetric as TheirVDM
from sklearn import metrics as sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from polars_imb import arrays
from polars_imb._counts.few_rows import FEW_ROWS
from tests.reference import approx

RATES = ["sensitivity_specificity_support", "sensitivity_score", "specificity_score"]
ALPHABETS = [
    [0, 1, 2, 3],
    [1, -1, 7, 9],
    [1.0, 0.0, 2.0, 5.0],
    ["b", "a", "A", "c "],
    [True, False],
]
Y, P = [0] * 8 + [1, 1], [0] * 8 + [1, 0]


@st.composite
def cases(draw):
    alphabet = draw(st.sampled_from(ALPHABETS))
    label = st.sampled_from(alphabet[: draw(st.integers(2, 3))])
    rows = draw(st.lists(st.tuples(label, label, st.integers(0, 3)), min_size=1, max_size=12))
    y, p, w = map(list, zip(*rows, strict=True))
    # imbalanced-learn is right only if the weights sum to the row count; halves sum exactly.
    weights = [
        1 + (a - b) / 2 for a, b in zip(np.clip(w, 0, 2), np.clip(w[::-1], 0, 2), strict=True)
    ]
    return {
        "y_true": y,
        "y_pred": p,
        "sample_weight": draw(st.sampled_from([None, weights])),
        "labels": draw(st.none() | st.lists(st.sampled_from(alphabet), min_size=1, unique=True)),
        "pos_label": draw(st.sampled_from([1, *(a for a in alphabet if not isinstance(a, float))])),
    }


def outcome(function, **arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = function(**arguments)
        except ValueError:
            return ValueError, set()
    return result, {w.category for w in caught} & {UserWarning, UndefinedMetricWarning}


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = tuple(ours.values()), tuple(theirs.values())
    if isinstance(theirs, tuple):
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b)
    elif theirs is None or theirs is ValueError or isinstance(theirs, str):
        assert ours == theirs
    else:
        assert np.shape(ours) == np.shape(theirs)
        assert ours == approx(theirs)


@pytest.mark.parametrize("rows", [50, FEW_ROWS + 50])
@pytest.mark.parametrize(
    "dtypes", ["i8 i8", "u1 i1", "u8 i8", "? i8", "? ?", "f4 f8", "f2 i1"], ids=str
)
def test_few_rows_and_many_are_counted_alike(rows, dtypes):
    labels = np.random.default_rng(0).integers(0, 4, (2, rows))
    y, p = (each.astype(dtype) for each, dtype in zip(labels, dtypes.split(), strict=True))
    theirs = imblearn.sensitivity_specificity_support(y.astype(int), p.astype(int), warn_for=())
    assert_same(arrays.sensitivity_specificity_support(y, p, warn_for=()), theirs)


@pytest.mark.parametrize("rows", [4, FEW_ROWS])
@pytest.mark.parametrize("dtype", [int, str])
def test_a_masked_label_is_missing(rows, dtype):
    labels = (np.arange(rows) % 2).astype(dtype)
    assert arrays.geometric_mean_score(np.ma.array(labels), labels) == 1
    with pytest.raises(ValueError, match="y_true has masked values"):
        arrays.geometric_mean_score(np.ma.array(labels, mask=np.arange(rows) == 1), labels)


@pytest.mark.parametrize("average", [None, "binary", "micro", "macro", "weighted", "multiclass"])
@given(
    case=cases(),
    name=st.sampled_from([*RATES, "geometric_mean_score"]),
    correction=st.sampled_from([0, 0.01]),
)
@settings(max_examples=120)
def test_scores_equal_imbalanced_learns(case, name, correction, average):
    present = {*case["y_true"], *case["y_pred"]}
    if average == "binary" and len(present) == 1 and case["pos_label"] not in present:
        return  # a listed difference
    if name == "geometric_mean_score":
        case = {**case, "correction": correction}
    ours, theirs = (outcome(getattr(m, name), **case, average=average) for m in (arrays, imblearn))
    assert_same(ours[0], theirs[0])
    assert ours[1] == theirs[1]


@given(case=cases(), output_dict=st.booleans(), digits=st.sampled_from([2, 7]))
@settings(max_examples=150)
def test_the_report_equals_imbalanced_learns(case, output_dict, digits):
    del case["pos_label"]
    weights = case["sample_weight"] or [1] * len(case["y_true"])
    rows = list(zip(case["y_true"], case["y_pred"], weights, strict=True))
    if not any(w and y == p and y in (case["labels"] or [y]) for y, p, w in rows):
        return  # imbalanced-learn then divides by zero, or prints its counts as floats
    arguments = {**case, "output_dict": output_dict, "digits": digits, "alpha": 0.31416}
    ours, theirs = (
        outcome(m.classification_report_imbalanced, **arguments) for m in (arrays, imblearn)
    )
    assert_same(ours[0], theirs[0])
    assert ours[1] == theirs[1]


@pytest.mark.parametrize(
    "name", ["geometric_mean_score", "f1_score", "accuracy_score", "matthews_corrcoef"]
)
@given(
    case=cases(),
    average=st.sampled_from([None, "binary", "macro", "weighted"]),
    squared=st.booleans(),
)
def test_iba_equals_imbalanced_learns(case, average, squared, name):
    if len({*case["y_true"], *case["y_pred"]}) == 1:
        return  # a listed difference

    def result(module):
        metric = getattr(module if hasattr(module, name) else sklearn, name)
        known = inspect.signature(metric).parameters
        arguments = {k: v for k, v in {**case, "average": average}.items() if k in known}
        wrapped = module.make_index_balanced_accuracy(alpha=0.4, squared=squared)(metric)
        return outcome(wrapped, **arguments)[0]

    assert_same(result(arrays), result(imblearn))


@given(st.lists(st.tuples(st.integers(-1, 2), st.integers(-1, 2), st.integers(1, 4))))
def test_macro_mae_equals_imbalanced_learns(rows):
    y, p, w = zip(*rows, *((label, 0, 1) for label in range(-1, 3)), strict=True)
    ours, theirs = (
        m.macro_averaged_mean_absolute_error(y, p, sample_weight=w) for m in (arrays, imblearn)
    )
    assert ours == approx(theirs)


@pytest.mark.parametrize("name", arrays.__all__)
def test_signatures_are_imbalanced_learns(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert parameters(getattr(arrays, name)) == parameters(getattr(imblearn, name, TheirVDM))


@pytest.mark.parametrize("average", [None, "binary", "macro"])
@pytest.mark.parametrize("weights", [None, [1] * 10])
def test_return_types_are_imbalanced_learns(average, weights):
    def types(module):
        values = (
            *module.sensitivity_specificity_support(Y, P, average=average, sample_weight=weights),
            module.geometric_mean_score(Y, P, average=average),
            module.geometric_mean_score(Y, P),
            module.macro_averaged_mean_absolute_error(Y, P),
        )
        return [(type(value), getattr(value, "dtype", None)) for value in values]

    assert types(arrays) == types(imblearn)


def test_the_listed_differences():
    assert arrays.specificity_score([0, 0, 0, 1], [0, 0, 1, 1], sample_weight=[5] * 4) == 2 / 3
    assert arrays.specificity_score([0] * 3, [0] * 3) == 1
    assert arrays.specificity_score(["ok"], ["ok"], pos_label="fraud") == 1
    iba = arrays.make_index_balanced_accuracy()(arrays.geometric_mean_score)
    assert iba(Y, P) == approx(0.475)
    assert iba(Y, P, pos_label=0) == approx(0.525)
    assert arrays.macro_averaged_mean_absolute_error([1, 1, 3, 3], [1, 2, 3, 3]) == 0.25
    report = partial(arrays.classification_report_imbalanced, output_dict=True)
    with pytest.raises(ValueError, match="3 names, but there are 2 classes"):
        report([0, 2, 2], [0, 2, 2], target_names=["a", "b", "c"])
    assert report([0, 0, 1], [0, 2, 1], zero_division=1)["2"]["geo"] == approx((2 / 3) ** 0.5)
    with pytest.raises(ValueError, match="lengths"):
        arrays.geometric_mean_score([0, 1, 1], [0])
    vdm = arrays.ValueDifferenceMetric(k=2, r=1).fit(
        [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    )
    assert vdm.pairwise([[0]], [[1]]) == 0.5
    with pytest.raises(ValueError, match="2 features"):
        vdm.pairwise([[0, 1]])


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        np.array,
        partial(np.array, dtype=object),
        lambda values: np.array(values)[:, None],
        lambda values: list(np.array(values)),
        lambda values: pd.Series(values, index=range(10, 0, -1)),
        partial(pd.Series, dtype="category"),
        partial(pd.Series, dtype=object),
        pd.Categorical,
        pd.array,
        pd.Index,
        pd.DataFrame,
        pa.array,
        lambda values: pa.chunked_array([values[:3], values[3:]]),
        pl.Series,
        pl.DataFrame,
    ],
)
@pytest.mark.parametrize("labels", [[0, 1], [False, True], [0.0, 1.0], ["no", "yes"]])
def test_every_container(wrap, labels):
    y, p = ([labels[i] for i in column] for column in (Y, P))
    result = arrays.sensitivity_score(wrap(y), p, average=None, sample_weight=wrap([2.0] * 10))
    assert result.tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("y", "weights", "sentence"),
    [
        ([0, 1, 1], None, "lengths"),
        ([0, 1], [1], "lengths"),
        ([0.0, np.nan], None, "NaN"),
        ([0, None], None, "NaN"),
        (["a", np.nan], None, "NaN"),
        (pd.Series(["a", None]), None, "NaN"),
        ([0.2, 1], None, "continuous"),
        ([0, 0.5], None, "continuous"),
        ([[0, 1], [1, 1]], None, "multilabel"),
        (["a", "b"], None, "mix string and number"),
        ([], None, "empty"),
        (1, None, "must be a list"),
        ([0, 1], [1, -1], "sample_weight"),
        ([0, 1], [1, np.nan], "sample_weight"),
    ],
)
def test_bad_targets(y, weights, sentence):
    with pytest.raises(ValueError, match=sentence):
        arrays.geometric_mean_score(y, [0, 1], sample_weight=weights)


@arrays.make_index_balanced_accuracy(squared=False)
def always_one(truth, guess, average="binary"):
    return 1


def test_iba_pickles_and_refuses_scores():
    decorate = pickle.loads(pickle.dumps(arrays.make_index_balanced_accuracy(squared=False)))
    assert pickle.loads(pickle.dumps(decorate(sklearn.precision_score)))(Y, P) == 0.95
    assert pickle.loads(pickle.dumps(always_one))(Y, P) == 0.95
    with pytest.raises(AttributeError, match="roc_auc_score does not take"):
        decorate(sklearn.roc_auc_score)(Y, P)


def test_grid_search_with_string_labels_in_two_processes():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2))
    y = np.where(x[:, 0] + rng.normal(size=200) > 1, "fraud", "ok")

    def search(module, n_jobs):
        iba = module.make_index_balanced_accuracy()(module.geometric_mean_score)
        scoring = {
            "specificity": sklearn.make_scorer(module.specificity_score, pos_label="fraud"),
            "iba": sklearn.make_scorer(iba, pos_label="fraud", average="binary"),
        }
        grid = {"class_weight": ["balanced", None]}
        found = GridSearchCV(
            LogisticRegression(), grid, scoring=scoring, refit=False, n_jobs=n_jobs
        )
        return np.array([found.fit(x, y).cv_results_[f"mean_test_{name}"] for name in scoring])

    assert search(arrays, 2) == approx(search(imblearn, 1))


@pytest.mark.parametrize("n_categories", ["auto", [6] * 12])
@pytest.mark.parametrize("labels", [[3, 1, 2], ["b", "a", "A"], [True, False], [2.0, 1.0]])
def test_the_estimator_equals_imbalanced_learns(n_categories, labels):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.choice([0, 1, 4], (60, 12)), columns=list("abcdefghijkl"))
    y, other = rng.choice(labels, 60), rng.integers(0, 5, (7, 12))
    theirs = TheirVDM(n_categories=n_categories, r=3).fit(x, y)
    ours = clone(arrays.ValueDifferenceMetric(n_categories=n_categories, r=3)).fit(x, y)
    ours = pickle.loads(pickle.dumps(ours))
    for name in ["n_categories_", "n_features_in_", "feature_names_in_", "proba_per_class_"]:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert ours.pairwise(x) == approx(theirs.pairwise(x))
    assert ours.pairwise(other, x) == approx(theirs.pairwise(other, x))
    with pytest.raises(ValueError, match="feature names should match"):
        ours.pairwise(x[x.columns[::-1]])


def test_the_estimator_refuses_what_it_cannot_measure():
    vdm = arrays.ValueDifferenceMetric()
    with pytest.raises(NotFittedError):
        vdm.pairwise([[0]])
    with pytest.raises(ValueError, match="y has more than 1,000 classes"):
        vdm.fit([[0]] * 1001, range(1001))
    vdm.fit([[0], [1]], [0, 1])
    for rows, sentence in [
        ([[2]], "only 2 categories"),
        ([[-1]], "Negative"),
        ([[0.5]], "continuous"),
    ]:
        with pytest.raises(ValueError, match=sentence):
            vdm.pairwise(rows)


def test_long_numpy_strings_are_decoded_rightly():
    y, p = np.random.default_rng(0).choice(["é", "", "zebra", "a"], (2, 3000))
    ours, theirs = (
        m.classification_report_imbalanced(y[::2], p[:1500]) for m in (arrays, imblearn)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["no", "yes"], {}),
        (["no", "yes"], {"pos_label": None}),
        ([0, 1], {"pos_label": None}),
        ([2, 4], {}),
    ],
)
def test_iba_when_pos_label_names_neither_class(labels, options):
    y, p = (np.array(labels)[column] for column in (Y, P))
    ours, theirs = (
        m.make_index_balanced_accuracy()(m.geometric_mean_score) for m in (arrays, imblearn)
    )
    assert ours(y, p, **options) == approx(theirs(y, p, **options))
    x = np.array(P)[:, None]
    model = DecisionTreeClassifier().fit(x, y)
    scorer = sklearn.make_scorer(ours, pos_label=None)
    assert scorer(model, x, y) == approx(theirs(y, p))


def test_the_estimator_passes_scikit_learns_checks():
    results = check_estimator(arrays.ValueDifferenceMetric(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35
