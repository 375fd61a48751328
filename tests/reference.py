"""The metrics by plain loops over rows, independent of the library."""

import math
from bisect import bisect_right
from itertools import accumulate, pairwise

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


def _points(rows):
    """tp and fp at every distinct score going down, from flagging nothing."""
    cuts = sorted({s for _, s, _ in rows}, reverse=True)
    flagged = [[row for row in rows if row[1] >= cut] for cut in cuts]
    sums = [(sum(w for y, _, w in f if y), sum(w for y, _, w in f if not y)) for f in flagged]
    return [(0, 0), *sums]


def top(rows, k, value=lambda row: row[0]):
    """How many rows the top k holds, and their sum of `value`, with a tie in proportion."""
    everyone = sum(row[2] for row in rows)
    size = min(k if isinstance(k, int) else k * everyone, everyone)
    total = 0
    for row in rows:
        above = sum(other[2] for other in rows if other[1] > row[1])
        tied = sum(other[2] for other in rows if other[1] == row[1])
        total += value(row) * row[2] * min(max((size - above) / tied, 0), 1)
    return size, total


def of_order(rows, *, max_fpr, fpr, precision, recall, k):
    """Metrics of the order of rows (is positive, score, weight)."""
    rows = [row for row in rows if row[2]]
    points = _points(rows)
    (p, n), steps = points[-1], list(pairwise(points))
    pairs = [(a, b) for a in rows if a[0] for b in rows if not b[0]]
    auc = divide(sum(a[2] * b[2] * ((a[1] > b[1]) + (a[1] == b[1]) / 2) for a, b in pairs), p * n)
    area = 0
    for (tp0, fp0), (tp1, fp1) in steps:
        if (width := min(fp1, max_fpr * n) - fp0) > 0:
            area += width * (tp0 + (tp1 - tp0) * width / (fp1 - fp0) / 2)
    size, found = top(rows, k)
    slack, guessing = 1 + 1e-12, max_fpr**2 / 2
    result = {"precision_at_k": divide(found, size), "recall_at_k": divide(found, p)}
    if p:
        result |= {
            "average_precision": sum((b[0] - a[0]) * b[0] / sum(b) for a, b in steps) / p,
            "recall_at_precision": max(
                tp / p for tp, fp in points if tp * slack >= precision * (tp + fp)
            ),
            "precision_at_recall": max(
                tp / (tp + fp) for tp, fp in points[1:] if tp * slack >= recall * p
            ),
        }
    if p and n:
        result |= {
            "roc_auc": auc,
            "gini": 2 * auc - 1,
            "ks": max(abs(tp / p - fp / n) for tp, fp in points),
            "partial_auc": (1 + (area / p / n - guessing) / (max_fpr - guessing)) / 2,
            "recall_at_fpr": max(tp / p for tp, fp in points if fp <= fpr * n * slack),
        }
    return result


def in_bins(rows, bins):
    """The edges, and the rows of each bin."""
    rows = sorted((row for row in rows if row[2]), key=lambda row: row[1])
    edges = bins
    if isinstance(bins, int):
        through = list(accumulate(w for _, _, w in rows))
        marks = [through[-1] * j / bins * (1 + 1e-13) for j in range(1, bins)]
        edges = [0, *(rows[bisect_right(through, mark)][1] for mark in marks), 1]
    places = range(len(edges) - 1)
    return edges, [[r for r in rows if bisect_right(edges[1:-1], r[1]) == i] for i in places]


def of_probabilities(rows, *, bins):
    n, p = sum(w for _, _, w in rows), sum(w for y, _, w in rows if y)
    if not n:
        return {}

    def losses(probability):
        brier = sum(w * (probability(s) - y) ** 2 for y, s, w in rows) / n
        right = [(probability(s) if y else 1 - probability(s), w) for y, s, w in rows]
        return brier, -sum(w * math.log(min(max(q, 2**-52), 1 - 2**-52)) for q, w in right) / n

    (brier, log_loss), (base_brier, base_log_loss) = losses(lambda s: s), losses(lambda _: p / n)
    expected, has_both = sum(s * w for _, s, w in rows), len({y for y, _, w in rows if w}) == 2
    return {
        "brier": brier,
        "log_loss": log_loss,
        "brier_skill": 1 - brier / base_brier if has_both else None,
        "log_loss_skill": 1 - log_loss / base_log_loss if has_both else None,
        "mean_score": expected / n,
        "observed_to_expected": divide(p, expected),
        "ece": sum(abs(sum((s - y) * w for y, s, w in b)) for b in in_bins(rows, bins)[1]) / n,
    }
