from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

from polars_imb._counts import batches, by_array, by_bits, by_groups, by_sorting, few_rows

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

DATA = Path(__file__).parents[2] / "shared" / "data"


class Runner:
    """Calls a frame function eagerly or lazily, and gives a DataFrame either way."""

    def __init__(self, engine):
        self.engine = engine

    def frame(self, data):
        frame = pl.DataFrame(data)
        return frame.lazy() if self.engine else frame

    def __call__(self, function, data, *args, **kwargs):
        frame = self.frame(data)
        result = function(frame, *args, **kwargs)
        assert type(result) is type(frame)
        return result.collect(engine=self.engine) if self.engine else result

    def select(self, data, *exprs):
        return self(lambda frame: frame.select(exprs), data)

    def fails(self, sentence, function, data, *args, **kwargs):
        """A fault in the data: a ValueError at an eager call, else a Polars error at collect."""
        if not self.engine:
            with pytest.raises(ValueError, match=sentence):
                function(self.frame(data), *args, **kwargs)
            return
        plan = function(self.frame(data), *args, **kwargs)
        with pytest.raises(pl.exceptions.PolarsError, match=rf"\A.*{sentence}"):
            plan.collect(engine=self.engine)


@pytest.fixture(params=[None, "streaming", "in-memory"], ids=["eager", "streaming", "in-memory"])
def run(request):
    return Runner(request.param)


#: For each way of counting: its function, and the limits that keep small frames from it.
WAYS = {
    "groups": (by_groups, "count_groups", {}),
    "bits": (by_bits, "count_bits", {"MIN_ROWS": 0}),
    "array": (by_array, "count_in_array", {"MIN_ROWS": 1, "MIN_CELLS": 1}),
    "numpy sort": (by_sorting, "_sorted_by_numpy", {"MIN_NUMPY_ROWS": 1}),
    "batches": (batches, "_fold", {"BATCH_ROWS": 3}),
}


@pytest.fixture
def way(request, monkeypatch):
    """Forces a way of counting on small frames, and fails the test if it never ran."""
    if request.param is None:
        yield
        return
    module, name, limits = WAYS[request.param]
    function, results = getattr(module, name), []

    def noting(*args, **kwargs):
        results.append(function(*args, **kwargs))
        return results[-1]

    monkeypatch.setattr(few_rows, "FEW_ROWS", 0)
    for attribute, value in {name: noting, **limits}.items():
        monkeypatch.setattr(module, attribute, value)
    yield
    assert any(result is not None for result in results), f"{request.param} did not run"


@pytest.fixture(scope="session")
def data_folder():
    if not DATA.is_dir():
        pytest.skip("the published reference data is not beside this checkout")
    return DATA
