"""polars_imb in scikit-learn's pipelines and searches. Needs the extra `sklearn`."""

from polars_imb._extras import require

require("sklearn", extra="sklearn")

from polars_imb.sklearn.encoder import VDMEncoder  # noqa: E402
from polars_imb.sklearn.scoring import scorer  # noqa: E402

__all__ = ["VDMEncoder", "scorer"]
