"""The metrics by plain loops over rows, independent of the library."""

import math

import pytest

COUNTS = ["tp", "fp", "fn", "tn", "positives", "negatives", "flagged"]


def approx(expected):
    """Like `pytest.approx`, but None matches None."""
    if isinstance(expected, dict):
        return {key: approx(value) for key, value in expected.items()}
    if isinstance(expected, list | tuple):
        return type(expected)(map(approx, expected))
    return None if expected is None else pytest.approx(expected, rel=1e-9, abs=1e-12)


def divide(a, b, otherwise=None):
    return None if a is None or b is None else a / b if b else otherwise


def one_class(tp, fp, fn, tn, *, zero_division=None, averaged=False, alpha=0.1, beta=1):
    def ratio(a, b, tried=True):
        return divide(a, b, 0 if zero_division is None and not tried else zero_division)

    n = tp + fp + fn + tn
    precision = ratio(tp, tp + fp, tried=not (averaged and fn))
    recall, specificity = ratio(tp, tp + fn), ratio(tn, tn + fp)
    fpr, fnr, prevalence = ratio(fp, fp + tn), ratio(fn, fn + tp), ratio(tp + fn, n)
    known = None not in (recall, specificity)
    return {
        **dict(zip(COUNTS, [tp, fp, fn, tn, tp + fn, fp + tn, tp + fp], strict=True)),
        "precision": precision,
        "recall": recall,
        "sensitivity": recall,
        "specificity": specificity,
        "npv": ratio(tn, tn + fn, tried=not (averaged and fp)),
        "fpr": fpr,
        "fnr": fnr,
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
        "fbeta": ratio((1 + beta**2) * tp, (1 + beta**2) * tp + beta**2 * fn + fp),
        "jaccard": ratio(tp, tp + fp + fn),
        "youden": recall + specificity - 1 if known else None,
        "geo": math.sqrt(recall * specificity) if known else None,
        "iba": (1 + alpha * (recall - specificity)) * recall * specificity if known else None,
        "prevalence": prevalence,
        "flag_rate": ratio(tp + fp, n),
        "lift": divide(precision, prevalence),
        "lr_positive": divide(recall, fpr),
        "lr_negative": divide(fnr, specificity),
    }


def quadrants(rows, label):
    return [
        sum(w for y, p, w in rows if (y == label, p == label) == cell)
        for cell in [(True, True), (False, True), (True, False), (False, False)]
    ]


def averaged(rows, average, labels=None, **options):
    labels = labels or {label for y, p, w in rows if w for label in (y, p)}
    counts = [quadrants(rows, label) for label in labels]
    pooled = one_class(*(sum(c[i] for c in counts) for i in range(4)), **options)
    if average == "micro":
        return pooled
    classes = [one_class(*c, averaged=True, **options) for c in counts]
    result = {name: pooled[name] for name in COUNTS}
    for name in pooled.keys() - COUNTS:
        pairs = [
            (c[name], 1 if average == "macro" else c["positives"])
            for c in classes
            if c[name] is not None
        ]
        empty = options.get("zero_division") if average == "weighted" else None
        result[name] = divide(sum(v * w for v, w in pairs), sum(w for _, w in pairs), empty)
    return result


def whole_table(rows):
    rows = [row for row in rows if row[2]]
    n = sum(w for _, _, w in rows)
    support = {y: sum(w for t, _, w in rows if t == y) for y, _, _ in rows}
    recalls = [sum(w for t, p, w in rows if t == p == y) / size for y, size in support.items()]
    several = len(support) > 1

    def by_chance(loss):
        return divide(sum(v * w * loss(y, p) for y, _, v in rows for _, p, w in rows), n)

    def kappa(loss):
        share = divide(sum(w * loss(y, p) for y, p, w in rows), by_chance(loss))
        return None if share is None else 1 - share

    def macro_error(power):
        errors = [w * abs(y - p) ** power / support[y] for y, p, w in rows]
        return divide(sum(errors), len(support))

    def covariance(i, j):
        return sum(
            a[2] * b[2] * ((a[i] == a[j]) + (b[i] == b[j]) - (a[i] == b[j]) - (b[i] == a[j]))
            for a in rows
            for b in rows
        )

    spread = math.sqrt(covariance(0, 0) * covariance(1, 1))
    return {
        "accuracy": divide(sum(w for y, p, w in rows if y == p), n),
        "error_rate": divide(sum(w for y, p, w in rows if y != p), n),
        "baseline_accuracy": divide(max(support.values(), default=0), n),
        "balanced_accuracy": sum(recalls) / len(recalls) if several else None,
        "gmean": math.prod(recalls) ** (1 / len(recalls)) if several else None,
        "mcc": divide(covariance(0, 1), spread, 0) if several else None,
        "kappa": kappa(lambda y, p: y != p),
        "macro_mae": macro_error(1),
        "macro_mse": macro_error(2),
        "quadratic_kappa": kappa(lambda y, p: (y - p) ** 2),
    }
