"""Run polars_imb and its peers in turn on the same data, and check that they agree."""

import argparse
import os
import platform
import warnings
from importlib import import_module
from importlib.metadata import version

import polars_imb  # noqa: F401  (registers df.imb for every suite)

SUITES = [
    "labels",
    "scores",
    "probabilities",
    "vdm",
    "arrays",
    "uncertainty",
    "segments",
    "scale",
    "large_scores",
    "cluster",
    "survey",
]
PACKAGES = [
    "polars",
    "numpy",
    "imbalanced-learn",
    "scikit-learn",
    "polars-ds",
    "rapidstats",
    "scors",
    "fairlearn",
    "sliceline",
    "duckdb",
    "dask",
]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--only", default="", help="run only the jobs with this in their name")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    warnings.simplefilter("ignore")  # the peers warn about every undefined ratio
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in PACKAGES))
    for suite in arguments.suites or SUITES:
        print(f"\n## {suite}")
        for job in import_module(f"benchmarks.{suite}").jobs():
            if arguments.only in job.name:
                job.run()


if __name__ == "__main__":
    main()
