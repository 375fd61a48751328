"""Values that others have published, on their data."""

import re

import polars as pl
import pytest

import polars_imb as imb

COLUMNS = {
    "hpc_cv": ("obs", "pred"),
    "pathology": ("pathology", "scan"),
    "two_class_example": ("truth", "predicted"),
}


def measure(df, case):
    (y, p), name, average = COLUMNS[case["dataset"]], case["metric"], case["average"]
    weight = "weight" if case["weighted"] else None
    if case["fold"]:
        df = df.filter(pl.col("Resample") == case["fold"])
    if name not in ("roc_auc", "average_precision"):
        mode = {"positive": case["positive"]} if average == "binary" else {"average": average}
        return df.imb.summary(y, p, metrics=name, weight=weight, **mode)[name].item()
    if average == "binary":
        return df.imb.ranking(y, case["positive"], positive=case["positive"], weight=weight)[name][
            0
        ]
    classes = df.imb.ranking(y, {label: label for label in ["VF", "F", "M", "L"]})
    weights = classes["positives"] if average == "weighted" else pl.Series([1] * 4)
    return classes[name].dot(weights) / weights.sum()


def test_yardstick(data_folder):
    cases = pl.read_csv(data_folder / "published.csv", infer_schema_length=None).to_dicts()
    frames = {name: pl.read_csv(data_folder / "yardstick" / f"{name}.csv") for name in COLUMNS}
    assert len(cases) > 100
    for case in cases:
        expected = pytest.approx(case["value"], abs=case["tolerance"])
        assert measure(frames[case["dataset"]], case) == expected, case


def test_a_lazy_report_per_fold(data_folder):
    scan = pl.scan_csv(data_folder / "yardstick" / "hpc_cv.csv")
    report = scan.imb.report("obs", "pred", group_by="Resample").collect()
    totals = report.filter(label="avg / total")
    assert report.height == 50
    assert totals["f1"][:3].to_list() == pytest.approx([0.696, 0.684, 0.739], abs=5e-4)


def test_proc(data_folder):
    df = pl.read_csv(data_folder / "proc" / "asah.csv")
    arguments = {"positive": "Poor", "metrics": ["roc_auc"]}
    published = {"s100b": (0.731368563685637, 0.00266868245717244)}
    published["wfns"] = (0.823678861788618, 0.00146991470882363)
    areas = df.imb.ranking("outcome", list(published), **arguments)
    bounds = df.imb.intervals("outcome", list(published), method="delong", **arguments)
    for row, (auc, variance) in enumerate(published.values()):
        margin = 1.959963984540054 * variance**0.5
        assert areas["roc_auc"][row] == pytest.approx(auc, abs=1e-12)
        assert bounds.row(row)[2:] == pytest.approx((auc, auc - margin, auc + margin), abs=1e-12)
    paired = df.imb.compare("outcome", "wfns", "s100b", method="delong", **arguments)
    expected = (0.0104061769564846, 0.174214419249478, 0.0271757822291882)
    assert paired.select("lower", "upper", "p_value").row(0) == pytest.approx(expected, abs=1e-12)


def published_score(folder, case):
    """Our value for a row of `published_scores.csv`."""
    df, what = pl.read_csv(folder / case["data"]), case["what"]
    number = float(re.findall(r"(?:midpoint|threshold|top) ([\d.]+)", what + " top 0")[0])
    if "hsb2" in case["data"]:
        k = int(number)
        found = df.imb.gains("honcomp", "score", top=[k])["tp"].item()
        assert df.select(imb.precision_at_k("honcomp", "score", k=k)).item() * k == pytest.approx(
            found
        )
        return found
    if "cancer" in case["data"]:
        return df.imb.sweep("cancer", "famhistory", thresholds=[number], metrics="net_benefit")[
            0, -1
        ]
    if "segment" in case["data"]:
        edges = [n / 10 for n in range(11)]
        bins = df.imb.calibration("Class", ".pred_good", positive="good", bins=edges)
        return bins[int(number * 10), "positives" if what.endswith("events") else "count"]
    if "asah" in case["data"]:
        area = imb.metric("partial_auc", max_fpr=0.1, standardized="McClish" in what)
        return df.imb.ranking("outcome", "wfns", positive="Poor", metrics=area)[0, -1]
    names = {
        "Brier": "brier",
        "log loss": "log_loss",
        "gain capture": "gini",
        "Hand": "hand_till_auc",
    }
    [name] = (metric for text, metric in names.items() if text in what)
    if "two_class" in case["data"]:
        weight = "weight" if "weighted" in what else None
        return df.imb.ranking("truth", "Class1", positive="Class1", weight=weight, metrics=name)[
            0, -1
        ]
    if fold := re.search(r"Fold\d+", what):
        df = df.filter(Resample=fold[0])
    name = f"multiclass_{name}" if name in ("brier", "log_loss") else name
    scores = {label: label for label in ["VF", "F", "M", "L"]}
    value = df.imb.ranking("obs", scores, metrics=name, average="macro")[0, -1]
    return value / 2 if "halved" in what else value


def test_metrics_of_scores(data_folder):
    cases = pl.read_csv(data_folder / "published_scores.csv", infer_schema_length=None).to_dicts()
    assert len(cases) > 50
    for case in cases:
        expected = pytest.approx(case["value"], abs=case["tolerance"])
        assert published_score(data_folder, case) == expected, case
