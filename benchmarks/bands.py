"""Forecast bands on the Numenta Anomaly Benchmark, and the time to retrain 200 series.

    python -m benchmarks.bands DATA_FOLDER [--out FOLDER] [--only nab|retrain]

DATA_FOLDER/series holds CSV files from github.com/numenta/NAB and their anomaly windows, as
windows.json. Each method's alerts are written under --out. It takes two minutes on two cores.
"""

import argparse
import io
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestRegressor

from rulecast.cli.app import app
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.forecast.training import train_bands

HISTORY, HORIZON = pd.Timedelta(days=10), pd.Timedelta(days=2)
# NAB's standard profile (Lavin and Ahmad, 2015): a hit is worth up to 1 and a miss costs 1.
FALSE_ALERT_WEIGHT = 0.11
KEYS, DAYS, EVENTS_PER_WINDOW = 200, 30, 4


def run_rulecast(series: Path, output: Path) -> None:
    """The command itself, called in this process so that its libraries load only once."""
    with redirect_stderr(io.StringIO()):
        app(["bands", "backtest", str(series), "-o", str(output)], standalone_mode=False)


def run_plain_forest(series: Path, output: Path) -> None:
    """Every value further than 1.96 deviations of the forecast from that forecast."""
    table = pd.read_csv(series, parse_dates=["timestamp"]).assign(alert=0)
    times, clock = table["timestamp"], table["timestamp"].dt
    earlier = np.searchsorted(times.cummax(), times - HORIZON, side="right") - 1
    features = np.column_stack([clock.hour, clock.day_of_week, table["value"][earlier.clip(0)]])
    for past, future in walk_forward_splits(times):
        forest = RandomForestRegressor(10, random_state=0).fit(features[past], table["value"][past])
        expected = forest.predict(features[future])
        is_outside = abs(table["value"][future] - expected) > 1.96 * expected.std()
        table.loc[future, "alert"] = is_outside.astype(int)
    table.to_csv(output, index=False)


def run_percentile(series: Path, output: Path) -> None:
    """Every value above the 99th percentile of the history."""
    table = pd.read_csv(series, parse_dates=["timestamp"]).assign(alert=0)
    for past, future in walk_forward_splits(table["timestamp"]):
        is_above = table["value"][future] > table["value"][past].quantile(0.99)
        table.loc[future, "alert"] = is_above.astype(int)
    table.to_csv(output, index=False)


def walk_forward_splits(times: pd.Series) -> Iterator[tuple[pd.Series, pd.Series]]:
    """Masks of up to ten days of history and of the next two days, every two days."""
    for start in pd.date_range(times.min() + HORIZON, times.max(), freq=HORIZON):
        past = times.between(start - HISTORY, start, inclusive="left")
        future = times.between(start, start + HORIZON, inclusive="left")
        if past.any() and future.any():
            yield past, future


METHODS: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "rulecast": ("`rulecast bands backtest`, default settings (in-sample)", run_rulecast),
    "forest": ("Forest ± 1.96 standard deviations, every breach", run_plain_forest),
    "percentile": ("Above the 99th percentile, every breach", run_percentile),
}


def nab_sigmoid(position: np.ndarray) -> np.ndarray:
    """`position` runs from -1 to 0 across an anomaly window."""
    return np.where(position > 3, -1, -np.tanh(2.5 * position))


def score_file(output: Path, windows: list[list[str]]) -> tuple[float, int, int, int]:
    """The points, the windows caught, the windows in all and the false alerts."""
    table = pd.read_csv(output, parse_dates=["timestamp"])
    alerts = np.flatnonzero(table["alert"])
    alerts = alerts[alerts >= min(len(table) * 15 // 100, 750)]  # NAB's probation period.
    costs, is_false = np.full(len(alerts), -1.0), np.ones(len(alerts), bool)
    points, caught = 0.0, 0
    for start, end in windows:
        first, last = np.flatnonzero(table["timestamp"].between(start, end))[[0, -1]]
        inside, after = (alerts >= first) & (alerts <= last), alerts > last
        is_false &= ~inside
        costs[after] = nab_sigmoid((alerts[after] - last) / (last - first))
        if inside.any():
            lateness = (alerts[inside][0] - last - 1) / (last - first + 1)
            points += float(nab_sigmoid(lateness) / nab_sigmoid(np.array(-1)))
            caught += 1
    points += FALSE_ALERT_WEIGHT * costs[is_false].sum() - (len(windows) - caught)
    return points, caught, len(windows), int(is_false.sum())


def nab_score(files: np.ndarray) -> float:
    """0 for no alert at all, and 100 for one at the start of each window and no other."""
    points, _, windows, _ = files.sum(axis=0)
    return float(100 * (points + windows) / (2 * windows))


def _run(method: str, folder: Path, out: Path, name: str) -> None:
    (out / method / name).parent.mkdir(parents=True, exist_ok=True)
    METHODS[method][1](folder / name, out / method / name)


def measure_nab(folder: Path, out: Path) -> None:
    labels = json.loads((folder / "windows.json").read_text())
    largest_first = sorted(labels, key=lambda name: -(folder / name).stat().st_size)
    print(f"| {len(labels)} NAB series | Score | Odd, even files | Windows caught | False alerts |")
    print("|---|--:|--:|--:|--:|")
    for method, (title, _) in METHODS.items():
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(_run, method, folder, out), largest_first))
        files = np.array([score_file(out / method / name, labels[name]) for name in sorted(labels)])
        _, caught, windows, false_alerts = files.sum(axis=0)
        print(
            f"| {title} | {nab_score(files):.1f} "
            f"| {nab_score(files[::2]):.1f}, {nab_score(files[1::2]):.1f} "
            f"| {caught:.0f} of {windows:.0f} | {false_alerts:,.0f} |",
            flush=True,
        )


def measure_retraining(scratch: Path) -> None:
    random, start_ms = np.random.default_rng(0), 1_800_000_000_000
    settings = SeriesSettings(measure="mean", field="latency_ms", key="path", max_keys=KEYS)
    events = KEYS * DAYS * 288 * EVENTS_PER_WINDOW
    times_ms = start_ms + np.sort(random.integers(DAYS * 86_400_000, size=events))
    paths = pa.array([f"/api/endpoint-{number}" for number in range(KEYS)])
    cycle = 100 + 40 * np.sin(times_ms * 2 * np.pi / 86_400_000)
    table = {
        "time": pa.array(times_ms, pa.timestamp("ms", "UTC")),
        "path": paths.take(random.integers(KEYS, size=events)),
        "latency_ms": cycle * random.lognormal(0, 0.2, events),
    }
    pq.write_table(pa.table(table), scratch / "events.parquet")
    started, cpu_started = time.perf_counter(), time.process_time()
    source = open_data(scratch / "events.parquet", time_field="time")
    documents = train_bands(source, "latency", settings, until_ms=int(times_ms[-1]))
    largest = max(len(document.to_json()) for document in documents)
    elapsed, cpu = time.perf_counter() - started, time.process_time() - cpu_started
    forests = sum(document.about["method"] == "forest" for document in documents)
    print("| Retraining | Events read | Elapsed | CPU | Largest document |")
    print("|---|--:|--:|--:|--:|")
    print(
        f"| {forests} series of 5-minute windows | {events:,} in {DAYS} days "
        f"| {elapsed:.0f} s | {cpu:.0f} s | {largest / 1000:.0f} kB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, help="where to keep each method's alerts")
    parser.add_argument("--only", choices=["nab", "retrain"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.only != "retrain":
            measure_nab(options.data / "series", options.out or Path(scratch))
            print()
        if options.only != "nab":
            measure_retraining(Path(scratch))


if __name__ == "__main__":
    main()
