import copy
import itertools
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn import metrics as reference
from sklearn.datasets import make_classification
from sklearn.ensemble import IsolationForest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, OneClassSVM

import polars_imb as imb
from polars_imb._formulas.metric import METRICS
from polars_imb.sklearn import scorer
from polars_imb.sklearn.scoring import _score
from tests.reference import approx

X, Y = make_classification(400, weights=[0.85], flip_y=0.1, random_state=0)
TEXT = np.where(Y, "fraud", "ok")  # the positive class sorts first
X3, Y3 = make_classification(400, n_classes=3, n_informative=4, weights=[0.7, 0.2], random_state=0)
TEXT3 = np.array(["ok", "fraud", "error"])[Y3]
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 400)
MODEL, MODEL3 = LogisticRegression().fit(X, TEXT), LogisticRegression().fit(X3, TEXT3)
PARAMETERS = {"max_fpr": 0.2, "fpr": 0.1, "precision": 0.5, "recall": 0.5, "k": 20}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("recall", "recall"),
        ("mcc", "matthews_corrcoef"),
        ("roc_auc", "roc_auc"),
        ("average_precision", "average_precision"),
        ("brier", "neg_brier_score"),
        ("log_loss", "neg_log_loss"),
    ],
)
def test_two_classes_score_as_in_scikit_learn(ours, theirs):
    expected = cross_val_score(LogisticRegression(), X, Y, scoring=theirs)
    for y, options in [(Y, {}), (Y == 1, {}), (pd.Series(TEXT), {"positive": "fraud"})]:
        found = cross_val_score(LogisticRegression(), X, y, scoring=scorer(ours, **options))
        assert found == pytest.approx(expected, rel=1e-6)
    model = LogisticRegression().fit(X, Y)
    weighted = reference.get_scorer(theirs)(model, X, Y, sample_weight=WEIGHTS)
    assert scorer(ours)(model, X, pl.Series(Y), sample_weight=WEIGHTS) == approx(weighted)


@pytest.mark.parametrize(
    ("ours", "options", "theirs"),
    [
        ("f1", {"average": "macro"}, "f1_macro"),
        ("balanced_accuracy", {}, "balanced_accuracy"),
        ("roc_auc", {"average": "weighted"}, "roc_auc_ovr_weighted"),
        ("hand_till_auc", {}, "roc_auc_ovo"),
        ("multiclass_log_loss", {}, "neg_log_loss"),
    ],
)
def test_all_classes_score_as_in_scikit_learn(ours, options, theirs):
    for model, features, y in [(MODEL3, X3, TEXT3), (MODEL, X, TEXT)]:
        expected = reference.get_scorer(theirs)(model, features, y)
        assert scorer(ours, **options)(model, features, y) == approx(expected)


def test_one_class_among_several():
    probabilities = MODEL3.predict_proba(X3)[:, 1]
    expected = reference.average_precision_score(TEXT3 == "fraud", probabilities)
    assert scorer("average_precision", positive="fraud")(MODEL3, X3, TEXT3) == approx(expected)
    with pytest.raises(ValueError, match="pass one of them as positive, or pass average"):
        scorer("roc_auc")(MODEL3, X3, TEXT3)


@pytest.mark.parametrize("copies", [1, 12], ids=["short", "long"])
@pytest.mark.parametrize("in_place_of_error", ["ok", "unseen"])
def test_a_fold_with_other_classes_than_the_model(in_place_of_error, copies):
    x = np.tile(X3, (copies, 1))
    y = np.tile(np.where(TEXT3 == "error", in_place_of_error, TEXT3), copies)
    by_class = dict(zip(MODEL3.classes_, MODEL3.predict_proba(x).T, strict=True))
    by_class["unseen"] = np.zeros(len(y))
    for label in {*MODEL3.classes_, *y}:
        brier = np.mean((by_class[label] - (y == label)) ** 2)
        assert scorer("brier", positive=label)(MODEL3, x, y) == approx(-brier)
    aucs = {label: reference.roc_auc_score(y == label, by_class[label]) for label in set(y)}
    assert scorer("roc_auc", positive="fraud")(MODEL3, x, y) == approx(aucs["fraud"])
    assert scorer("roc_auc", average="macro")(MODEL3, x, y) == approx(np.mean([*aucs.values()]))
    listed = scorer("roc_auc", average="macro", labels=iter(["fraud", "ok"]))
    assert listed(MODEL3, x, y) == approx((aucs["fraud"] + aucs["ok"]) / 2)


def test_a_fold_without_positives():
    kept = (TEXT == "ok") & (MODEL.predict(X) == "ok")
    assert scorer("specificity", positive="fraud")(MODEL, X[kept], TEXT[kept]) == 1
    assert math.isnan(scorer("roc_auc", positive="fraud")(MODEL, X[kept], TEXT[kept]))


def test_labels_that_cannot_be_the_models_are_refused():
    for name in ["recall", "roc_auc"]:
        with pytest.raises(ValueError, match="positive"):
            scorer(name, positive="fruad")(MODEL, X, TEXT)
    with pytest.raises(ValueError, match="labels that the model was fitted on"):
        scorer("roc_auc", positive=1)(MODEL, X, Y)


def test_classes_need_not_be_sorted():
    model = copy.deepcopy(MODEL3)
    for name in ["classes_", "coef_", "intercept_"]:
        setattr(model, name, getattr(model, name)[[2, 0, 1]])
    for score in [scorer("roc_auc", positive="fraud"), scorer("multiclass_log_loss")]:
        assert score(model, X3, TEXT3) == approx(score(MODEL3, X3, TEXT3))


def test_text_has_no_order_however_many_rows():
    with pytest.raises(ValueError, match="no order of its own"):
        scorer("macro_mae")(MODEL3, np.tile(X3, (3, 1)), np.tile(TEXT3, 3))


@pytest.mark.parametrize("model", [MODEL, RidgeClassifier().fit(X, TEXT)], ids=["proba", "margin"])
def test_scorers_in_a_dict_give_what_each_gives_alone(model):
    scorers = {
        "theirs": reference.get_scorer("neg_log_loss" if model is MODEL else "roc_auc"),
        "fraud": scorer("average_precision", positive="fraud"),
        "ok": scorer("average_precision", positive="ok"),
        "both": scorer("roc_auc", average="macro"),
    }
    alone = {name: score(model, X, TEXT, sample_weight=WEIGHTS) for name, score in scorers.items()}
    for order in itertools.permutations(scorers):
        together = reference.check_scoring(model, {name: scorers[name] for name in order})
        assert together(model, X, TEXT, sample_weight=WEIGHTS) == approx(alone)


@pytest.mark.parametrize(
    "detector",
    [IsolationForest(random_state=0), make_pipeline(StandardScaler(), OneClassSVM())],
    ids=["forest", "svm"],
)
def test_an_outlier_detector(detector):
    x, y = np.vstack([X[:100], X[:5] + 30]), np.repeat([1, -1], [100, 5])
    detector.fit(x[:100])
    for options in [{"positive": -1}, {"positive": 1}, {"average": "macro"}]:
        assert scorer("roc_auc", **options)(detector, x, y) == 1
    assert scorer("recall", positive=-1)(detector, x, y) == 1
    with pytest.raises(ValueError, match="calls outliers -1"):
        scorer("roc_auc")(detector, x, (y == -1).astype(int))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2),
        lambda model: FrozenEstimator(model.fit(X3, Y3)),
    ],
    ids=["bare", "search", "frozen"],
)
def test_scores_of_pairs_of_classes_are_refused(wrap):
    model = wrap(SVC(decision_function_shape="ovo")).fit(X3, Y3)
    for options in [{"average": "macro"}, {"positive": 1}]:
        with pytest.raises(ValueError, match="scores pairs of classes"):
            scorer("roc_auc", **options)(model, X3, Y3)


def test_one_against_one_is_sound_for_two_classes():
    pairs = SVC(decision_function_shape="ovo")
    assert scorer("roc_auc", average="macro")(OneVsRestClassifier(pairs).fit(X3, Y3), X3, Y3) > 0.8
    assert scorer("roc_auc")(pairs.fit(X, Y), X, Y) > 0.8


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_model_that_searches_by_itself():
    def scores(scoring):
        return LogisticRegressionCV(Cs=2, cv=2, scoring=scoring).fit(X, Y).scores_[1]

    assert scores(scorer("brier")) == approx(scores("neg_brier_score"))


@pytest.mark.parametrize(
    ("method", "metric", "held", "options"),
    [
        ("predict", "recall", {"pos_label": "fraud"}, {"positive": "fraud"}),
        ("predict_proba", "recall", {"pos_label": "ok", "threshold": 0.8}, {"positive": "ok"}),
        ("predict_proba", "brier", {"pos_label": "fraud"}, {"positive": "fraud"}),
        ("predict_proba", "hand_till_auc", {"pos_label": None}, {}),
        ("decision_function", "roc_auc", {"pos_label": None, "average": "macro"}, {}),
        ("predict_proba", "recall_at_fpr(fpr=0.1)", {"pos_label": "fraud"}, {"positive": "fraud"}),
    ],
)
def test_what_a_search_pickled_with_version_0_2_holds_still_scores(method, metric, held, options):
    """Built here, as no pickle of scikit-learn's or Polars' objects outlasts their versions."""
    old = reference.make_scorer(_score, response_method=method, metric=pl.col(metric), **held)
    assert b"polars_imb.sklearn.scoring" in pickle.dumps(old)
    options = options | {name: value for name, value in held.items() if name != "pos_label"}
    new = scorer(pl.col(metric), greater_is_better=True, **options)
    for x, y in [(X, TEXT), (X3, TEXT3)]:
        model = (LogisticRegression if "proba" in method else RidgeClassifier)().fit(x, y)
        search = GridSearchCV(model, {}, scoring=old, cv=2).fit(x, y)
        assert pickle.loads(pickle.dumps(search)).score(x, y) == approx(new(model, x, y))


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_is_a_scorer_with_the_right_sign(name):
    metric = METRICS[name]
    options = {key: PARAMETERS[key] for key in metric.parameters if key in PARAMETERS}
    options |= {"threshold": 0.3} if name == "net_benefit" else {}
    score = pickle.loads(pickle.dumps(scorer(name, **options)))
    with sklearn.config_context(enable_metadata_routing=True):
        amount = {"amount": WEIGHTS} if "amount" in name else {}
        value = score(LogisticRegression().fit(X, Y), X, Y, **amount)
    assert value < 0 if metric.better == "lower" else value > 0


def test_parameters_and_expressions():
    predicted = MODEL.predict(X)
    expected = reference.fbeta_score(TEXT, predicted, beta=2, pos_label="fraud")
    for score in [
        scorer("fbeta", beta=2, positive="fraud"),
        scorer(imb.metric("fbeta", beta=2), positive="fraud"),
        scorer(imb.metric("fbeta", beta=2).alias("f2"), positive="fraud"),
    ]:
        assert score(MODEL, X, TEXT) == approx(expected)
    (_, fn), (fp, _) = reference.confusion_matrix(TEXT, predicted)
    cost = scorer(9 * pl.col("fn") + pl.col("fp"), positive="fraud", greater_is_better=False)
    assert cost(MODEL, X, TEXT) == -(9 * fn + fp)
    flags = MODEL.predict_proba(X)[:, 0] >= 0.1
    at_threshold = scorer("recall", positive="fraud", threshold=0.1)
    assert at_threshold(MODEL, X, TEXT) == approx(reference.recall_score(Y, flags))


def test_a_model_without_probabilities_is_judged_by_its_order():
    model = RidgeClassifier().fit(X, TEXT)
    expected = reference.average_precision_score(Y, -model.decision_function(X))
    assert scorer("average_precision", positive="fraud")(model, X, TEXT) == approx(expected)
    with pytest.raises(AttributeError, match="predict_proba"):
        scorer("brier", positive="fraud")(model, X, TEXT)


def test_an_undefined_value_is_nan():
    never = {"positive": "fraud", "threshold": 2}
    assert math.isnan(scorer("precision", **never)(MODEL, X, TEXT))
    assert scorer("precision", zero_division=0, **never)(MODEL, X, TEXT) == 0


def test_a_search_in_several_processes():
    scoring = {
        "recall": scorer(imb.metric("recall_at_fpr", fpr=0.1), positive="fraud"),
        "loss": scorer("log_loss", positive="fraud"),
    }
    grid = {"class_weight": ["balanced", None]}
    search = GridSearchCV(LogisticRegression(), grid, scoring=scoring, refit="loss", cv=3, n_jobs=2)
    search = pickle.loads(pickle.dumps(search.fit(X, TEXT)))
    assert search.best_params_ == {"class_weight": None}
    alone = cross_val_score(LogisticRegression(), X, TEXT, scoring=scoring["recall"], cv=3)
    assert search.cv_results_["mean_test_recall"][1] == approx(alone.mean())


def test_weights_and_amounts_are_routed():
    rows, split = np.arange(400), {"cv": [(np.arange(200), np.arange(200, 400))]}
    with sklearn.config_context(enable_metadata_routing=True):
        model = LogisticRegression().set_fit_request(sample_weight=False)
        score = scorer("amount_recall").set_score_request(sample_weight=True, amount=True)
        routed = {"sample_weight": WEIGHTS, "amount": rows}
        [found] = cross_validate(model, X, Y, scoring=score, params=routed, **split)["test_score"]
    predicted = model.fit(X[:200], Y[:200]).predict(X[200:])
    expected = reference.recall_score(Y[200:], predicted, sample_weight=(WEIGHTS * rows)[200:])
    assert found == approx(expected)


def test_tuning_a_threshold():
    def tuned(scoring):
        return TunedThresholdClassifierCV(MODEL, scoring=scoring, thresholds=15, cv=2).fit(X, TEXT)

    theirs = tuned(reference.make_scorer(reference.fbeta_score, beta=2, pos_label="fraud"))
    ours = tuned(scorer("fbeta", beta=2, positive="fraud"))
    assert (ours.best_threshold_, ours.best_score_) == approx(
        (theirs.best_threshold_, theirs.best_score_)
    )
    assert (ours.predict(X) == theirs.predict(X)).all()
    assert tuned(scorer("error_rate")).best_score_ == approx(tuned("accuracy").best_score_ - 1)


@pytest.mark.parametrize("name", ["npv", "lr_positive", "lr_negative"])
def test_a_tuned_threshold_is_the_best_at_which_the_metric_is_defined(name):
    score, grid = scorer(name, positive="fraud"), np.linspace(0, 1, 11)
    values = [scorer(name, positive="fraud", threshold=t)(MODEL, X, TEXT) for t in grid]
    assert np.isnan(values).any()
    tuned = TunedThresholdClassifierCV(
        MODEL, scoring=score, thresholds=grid, cv="prefit", refit=False
    ).fit(X, TEXT)
    assert tuned.best_threshold_ == grid[np.nanargmax(values)]
    assert tuned.best_score_ == approx(np.nanmax(values))
    folded = TunedThresholdClassifierCV(MODEL, scoring=score, thresholds=15, cv=3).fit(X, TEXT)
    assert math.isfinite(folded.best_score_)


def test_tuning_takes_routed_weights_and_any_positive_class():
    with sklearn.config_context(enable_metadata_routing=True):
        score = scorer("net_benefit", threshold=0.2, positive="fraud")
        score = score.set_score_request(sample_weight=True)
        model = copy.deepcopy(MODEL).set_fit_request(sample_weight=False)
        tuned = TunedThresholdClassifierCV(
            model, scoring=score, thresholds=[0.2, 1], cv="prefit", refit=False
        ).fit(X, TEXT, sample_weight=WEIGHTS)
    assert tuned.best_score_ == approx(score(MODEL, X, TEXT, sample_weight=WEIGHTS))


@pytest.mark.parametrize(
    ("metric", "options", "sentence"),
    [
        ("recal", {}, "did you mean 'recall'"),
        ("recall_at_fpr", {}, "needs its parameter"),
        ("recall", {"fpr": 0.1}, "has no parameter 'fpr'"),
        ("recall", {"positive": 1, "average": "macro"}, "cannot both be given"),
        ("recall", {"threshold": "t"}, "must be a number"),
        ("f1", {"threshold": 0.5, "average": "macro"}, "flags one class"),
        ("net_benefit", {}, "pass one as threshold="),
        (pl.col("fn") * 2, {}, "pass greater_is_better"),
        (pl.col("recall") + pl.col("brier"), {}, "with threshold="),
        (pl.col("recall"), {"fpr": 0.1}, "has no option 'fpr'"),
        (reference.recall_score, {}, "takes metric names and expressions"),
    ],
)
def test_a_wrong_scorer_is_refused_before_any_search(metric, options, sentence):
    with pytest.raises((TypeError, ValueError), match=sentence):
        scorer(metric, **options)
