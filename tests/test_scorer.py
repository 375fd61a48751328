import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn import metrics as reference
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    cross_val_score,
    cross_validate,
)

import polars_imb as imb
from polars_imb._formulas.metric import METRICS
from polars_imb.sklearn import scorer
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


def test_a_fold_that_lacks_a_class_needs_labels():
    kept = TEXT3 != "error"
    with pytest.raises(ValueError, match="list all of the model's classes in labels="):
        scorer("brier", positive="fraud")(MODEL3, X3[kept], TEXT3[kept])
    score = scorer("brier", positive="fraud", labels=iter(["ok", "fraud", "error"]))
    errors = MODEL3.predict_proba(X3[kept])[:, 1] - (TEXT3[kept] == "fraud")
    assert score(MODEL3, X3[kept], TEXT3[kept]) == approx(-np.mean(errors**2))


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
    search = GridSearchCV(
        LogisticRegression(), {"C": [1e-6, 1]}, scoring=scoring, refit="loss", cv=3, n_jobs=2
    )
    search = pickle.loads(pickle.dumps(search.fit(X, TEXT)))
    assert search.best_params_ == {"C": 1}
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
