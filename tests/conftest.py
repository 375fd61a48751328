from pathlib import Path

import polars as pl
import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session")
def data_folder():
    if not DATA.is_dir():
        pytest.skip("the published reference data is not beside this checkout")
    return DATA
