"""The metrics that CONTRIBUTING.md adds work everywhere, with no other edit."""

import doctest
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import polars_imb as imb
from polars_imb._call import metric_names
from polars_imb._formulas import one_class, parameters, probabilities
from polars_imb._formulas.metric import METRICS
from polars_imb._formulas.sums import TERMS
from polars_imb.metrics import labels, scores

GUIDE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)


@pytest.fixture(autouse=True)
def registries():
    before = [(registry, dict(registry)) for registry in (METRICS, TERMS)]
    yield
    for registry, entries in before:
        registry.clear()
        registry.update(entries)
    metric_names.find.cache_clear()


def add(code, module):
    """Runs the code as if it stood in the module."""
    names = vars(parameters) | vars(module)
    exec(code, names)
    return names


@pytest.fixture
def df():
    rng = np.random.default_rng(0)
    y = rng.random(5000) < 0.2
    s = stats.logistic.cdf(rng.normal(2 * y) - 1)
    return pl.DataFrame({"y": y, "s": s, "p": s > 0.5, "g": rng.integers(0, 2, len(y))})


def check_everywhere(run, df, column, entry, expression, of_row):
    """The metric is the mean of `of_row`, so its bounds are close to the textbook's."""
    expected = df.group_by("g").agg(mean=of_row.mean(), error=of_row.std() / pl.len().sqrt())
    mean, error = expected.sort("g").drop("g")
    table = run(imb.summary, df, "y", column, group_by="g", metrics=entry)
    assert table[:, -1].to_list() == pytest.approx(mean.to_list())
    grouped = run(lambda frame: frame.group_by("g").agg(expression).sort("g"), df)
    assert grouped[:, -1].to_list() == pytest.approx(mean.to_list())
    bounds = df.imb.intervals("y", column, group_by="g", metrics=entry)
    for side, sign in (("lower", -1), ("upper", 1)):
        assert ((bounds[side] - mean) / error).to_list() == pytest.approx(
            [sign * 1.96] * 2, abs=0.25
        )


def check_example(function, monkeypatch):
    monkeypatch.setattr(imb, function.__name__, function, raising=False)
    example = doctest.DocTestParser().get_doctest(
        function.__doc__, {"pl": pl, "imb": imb}, function.__name__, None, 0
    )
    assert tuple(doctest.DocTestRunner().run(example)) == (0, 3)


@pytest.mark.parametrize("given", [{}, {"fp_cost": 2}])
def test_a_metric_with_a_parameter(run, df, given, monkeypatch):
    add(BLOCKS[0], one_class)
    mean_cost, y, p = add(BLOCKS[1], labels)["mean_cost"], pl.col("y"), pl.col("p")
    of_row = (y & ~p) + given.get("fp_cost", 0.3) * (~y & p).cast(pl.Float64)
    entry, expression = imb.metric("mean_cost", **given), mean_cost("y", "p", **given)
    check_everywhere(run, df, "p", entry, expression, of_row)
    check_example(mean_cost, monkeypatch)
    assert "What a false alarm costs" in mean_cost.__doc__
    with pytest.raises(ValueError, match="fp_cost must be a finite number, 0 or more"):
        imb.metric("mean_cost", fp_cost=-1)


def test_a_metric_with_a_sum_that_is_negative(run, df, monkeypatch):
    add(BLOCKS[2], probabilities)
    mean_residual, of_row = add(BLOCKS[3], scores)["mean_residual"], pl.col("y") - pl.col("s")
    assert df.select(of_row.mean()).item() < -0.1
    check_everywhere(run, df, "s", "mean_residual", mean_residual("y", "s"), of_row)
    check_example(mean_residual, monkeypatch)


def test_a_calls_alpha_and_beta_leave_other_parameters_of_those_names_alone(run):
    tversky = """
WEIGHT = Parameter("What an error counts.", not_negative)

@register("class")
def tversky(c, *, alpha: Annotated[float, WEIGHT] = 0.5, beta: Annotated[float, WEIGHT] = 0.5):
    return c.ratio(c.tp, c.tp + alpha * c.fp + beta * c.fn)
"""
    add(tversky, one_class)
    data = {"y": [1, 1, 1, 0, 0], "p": [1, 0, 0, 1, 0]}
    result = run(imb.summary, data, "y", "p", metrics=["tversky", "f1"], alpha=0.9, beta=3)
    assert result.row(0) == pytest.approx((5, 0.4, 0.4))


def test_a_named_metric_has_the_bounds_of_its_formula_typed_by_a_user(df):
    prevalence = pl.col("prevalence")
    typed = (1 - pl.col("brier") / (prevalence * (1 - prevalence))).alias("typed")
    named, own = df.imb.intervals("y", "s", metrics=["brier_skill", typed]).drop("metric").rows()
    assert named == pytest.approx(own, rel=1e-4)
    assert named[1] < named[0] < named[2]
