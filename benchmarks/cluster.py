"""What a Dask cluster costs on one machine, and how little leaves its workers."""

import pickle
import tempfile
from pathlib import Path

import polars as pl
from distributed import Client, LocalCluster, WorkerPlugin

import polars_imb as imb
from benchmarks.data import predictions
from benchmarks.harness import Entry, Race

COLUMNS = ["segment", "y", "pred"]
FILES = 20


class Scales(WorkerPlugin):
    """Weighs every result that a worker makes: no more than that can leave it."""

    name = "scales"

    def setup(self, worker):
        self.worker, worker.made = worker, 0

    def transition(self, key, start, finish, **details):
        if (start, finish) == ("executing", "memory"):
            self.worker.made += len(pickle.dumps(self.worker.data[key]))


class Traffic:
    name = "most data that can leave each worker"

    def __init__(self, client, paths):
        self.client, self.paths = client, paths

    def run(self):
        self.client.register_plugin(Scales())
        imb.dask.count(self.client, self.paths, COLUMNS)
        made = self.client.run(lambda dask_worker: dask_worker.made).values()
        sizes = ", ".join(f"{size / 1e3:.0f} kB" for size in made)
        rows = predictions().select(COLUMNS).estimated_size("mb") * FILES
        print(f"{self.name}\n  {sizes}, for {rows:,.0f} MB of rows")


def jobs():
    threads = str(max(pl.thread_pool_size() // 2, 1))
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            env={"POLARS_MAX_THREADS": threads},
        ) as cluster,
        Client(cluster) as client,
    ):
        paths = [Path(folder, "predictions.parquet")] * FILES
        predictions().select(COLUMNS).write_parquet(paths[0])

        def on_cluster():
            counts = imb.dask.count(client, paths, COLUMNS)
            return counts.imb.summary("y", "pred", group_by="segment", weight="count")

        local = pl.scan_parquet(paths).imb.summary("y", "pred", group_by="segment")
        yield Race(
            "summary, 200M rows, two workers",
            Entry(on_cluster),
            {"local scan": Entry(local.collect)},
        )
        yield Traffic(client, paths)
