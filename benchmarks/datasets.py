"""The data and the tables that the training benchmarks share.

DATA_FOLDER holds tabular/NAME.parquet for each ADBench set: numeric columns, and the true class
in `label`.
"""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from sklearn.ensemble import IsolationForest

FIDELITY_SETS = ("http", "smtp", "shuttle", "cover", "skin", "campaign", "ALOI", "mammography")
# The settings of short rules were chosen on the first half alone.
DETECTION_HALVES = {
    "tuned on": ("http", "shuttle", "skin", "ALOI", "annthyroid", "pendigits", "satimage-2"),
    "set aside": ("smtp", "cover", "campaign", "mammography", "satellite", "thyroid", "PageBlocks"),
}
DETECTION_SETS = tuple(name for half in DETECTION_HALVES.values() for name in half)
MAX_ROWS = 200_000
TRAINING_SHARE = 0.6

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Split:
    train: pa.Table
    test: pa.Table
    test_labels: Flags
    true_rate: float


def load_split(folder: Path, name: str, seed: int) -> Split:
    table = pq.read_table(folder / "tabular" / f"{name}.parquet")
    table = table.take(np.random.default_rng(seed).permutation(len(table))[:MAX_ROWS])
    labels, table = table["label"].to_numpy() > 0, table.drop_columns("label")
    first_test = int(len(table) * TRAINING_SHARE)
    return Split(table[:first_test], table[first_test:], labels[first_test:], float(labels.mean()))


def matrix(table: pa.Table) -> NDArray[np.float64]:
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(np.float64)


def default_forest(split: Split, rate: float, seed: int) -> IsolationForest:
    """scikit-learn's forest, told only which share of the training rows to flag."""
    return IsolationForest(contamination=rate, random_state=seed).fit(matrix(split.train))


def forest_flags(forest: IsolationForest, table: pa.Table) -> Flags:
    flags: Flags = forest.predict(matrix(table)) < 0
    return flags


def f1(flagged: Flags, expected: Flags) -> float:
    return 2 * int((flagged & expected).sum()) / max(int(flagged.sum() + expected.sum()), 1)


def steady_traffic(rows: int, seed: int, *, first: int = 0) -> pa.Table:
    """Requests, a second apart, with ids and timestamps. `first` is the first one's number."""
    random, numbers = np.random.default_rng(seed), np.arange(first, first + rows)
    size = random.lognormal(7, 1.2, rows)
    return pa.table(
        {
            "seq": numbers,
            "request_id": np.char.mod("%016x", random.integers(2**62, size=rows)),
            "time": pa.array(1_800_000_000 + numbers, pa.timestamp("s", "UTC")),
            "method": random.choice(["GET", "POST", "HEAD"], rows, p=[0.6, 0.397, 0.003]),
            "status": random.choice([200, 404, 500], rows, p=[0.9, 0.08, 0.02]),
            "region": random.choice(["eu", "us", "ap"], rows),
            "cached": random.random(rows) < 0.3,
            "bytes": size.round(),
            "latency_ms": (random.gamma(3, 30, rows) + size / 100).round(1),
            "amount": random.lognormal(3, 1, rows).round(2),
            "items": random.poisson(3, rows),
            "risk": random.random(rows).round(4),
        }
    )


def parse_arguments(description: str | None, sets: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("--sets", nargs="+", default=sets, metavar="NAME")
    parser.add_argument("--seeds", type=int, default=3, help="runs to average; 3 by default")
    return parser.parse_args()


def print_head(*titles: str) -> None:
    print()
    print_row(titles)
    print_row(["---", *["--:"] * (len(titles) - 1)])


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
