"""How a job is checked, timed and printed."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import psutil

MAX_ROUNDS, MIN_ROUNDS, SECONDS = 200, 3, 1.5
SLOW = 4  # seconds; one run of such a call is enough


@dataclass
class Entry:
    """A call to time, and how to turn its result into numbers to compare (which is not timed)."""

    call: Callable
    numbers: Callable = np.asarray
    #: The least speed-up wanted over this entry. Below 1 it is a slow-down allowed.
    target: float | None = None
    times: list[float] = field(default_factory=list)

    def time(self):
        start = time.perf_counter()
        result = self.call()
        self.times.append(time.perf_counter() - start)
        return result

    def first_run(self):
        """The result's numbers, and how far resident memory rose meanwhile, in MB."""
        process, done = psutil.Process(), threading.Event()
        sizes = [process.memory_info().rss]

        def watch():
            while not done.wait(0.005):
                sizes.append(process.memory_info().rss)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            result = self.time()
            sizes.append(process.memory_info().rss)
        finally:
            done.set()
            watcher.join()
        return np.asarray(self.numbers(result), dtype=float).ravel(), (max(sizes) - sizes[0]) / 1e6

    def wants_more(self):
        if self.times[0] > SLOW:
            return False
        runs = len(self.times)
        return runs < MIN_ROUNDS or (runs < MAX_ROUNDS and sum(self.times) < SECONDS)


@dataclass
class Race:
    """polars_imb against others, which must give the same numbers."""

    name: str
    ours: Entry
    others: dict[str, Entry]
    tolerance: float = 1e-9

    def run(self):
        entries = {"polars_imb": self.ours, **self.others}
        firsts = {name: entry.first_run() for name, entry in entries.items()}
        for name in self.others:
            np.testing.assert_allclose(
                firsts["polars_imb"][0],
                firsts[name][0],
                rtol=self.tolerance,
                atol=self.tolerance,
                err_msg=f"{self.name}: {name} disagrees",
            )
        while waiting := [entry for entry in entries.values() if entry.wants_more()]:
            for entry in waiting:  # in turn, so that noise falls on all alike
                entry.time()
        print(self.name)
        for name, entry in entries.items():
            line = f"  {name:<22}{min(entry.times) * 1e3:>10.1f} ms {firsts[name][1]:>+7.0f} MB"
            if entry is not self.ours:
                ratio = min(entry.times) / min(self.ours.times)
                line += f"{ratio:>9.2f}x"
                if entry.target:
                    line += f"  target {entry.target:.3g}x: {verdict(ratio >= entry.target)}"
            print(line, flush=True)


@dataclass
class Peak:
    """Code that asserts its own result, in a fresh process whose whole peak memory counts."""

    name: str
    code: str
    limit: float  # MB

    def run(self):
        code = f"import polars as pl, polars_imb as imb\n{self.code}"
        start, peak = time.perf_counter(), 0
        with psutil.Popen([sys.executable, "-c", code]) as process:
            while process.poll() is None:
                peak = max(peak, process.memory_info().rss / 1e6)
                time.sleep(0.005)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, self.name)
        print(
            f"{self.name}\n  {time.perf_counter() - start:.1f} s, peak {peak:.0f} MB"
            f"  target {self.limit:.0f} MB: {verdict(peak < self.limit)}",
            flush=True,
        )


def verdict(is_met):
    return "met" if is_met else "MISSED"
