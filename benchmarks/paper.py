"""The paper's comparisons of rules with their forest in ONNX Runtime; and training a large table.

    python -m benchmarks.paper DATA_FOLDER

It needs onnxruntime and skl2onnx, and takes about two minutes. Times are CPU times.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnxruntime
import pyarrow as pa
from skl2onnx import to_onnx
from sklearn.ensemble import IsolationForest

import rulecast
from benchmarks import datasets

RATE = 0.01
ROWS, FIELDS = 200_000, 50

_Result = TypeVar("_Result")


class Costs(NamedTuple):
    size_bytes: int
    load_s: float  # From the file to the first verdict.
    event_s: float
    training_s: float


def main() -> None:
    arguments = datasets.parse_arguments(__doc__, ("shuttle", "campaign"))
    rulecast.train(datasets.steady_traffic(2000, 0), alert_rate=RATE)  # Loads the kernels.
    datasets.print_head("set", "model", "file", "load", "one event", "training")
    for name in arguments.sets:
        with tempfile.TemporaryDirectory() as scratch:
            _compare(name, datasets.load_split(arguments.folder, name, 0), Path(scratch))
    _train_at_size()


def _compare(name: str, split: datasets.Split, scratch: Path) -> None:
    rows = datasets.matrix(split.train)
    forest, fitting_s = _timed(lambda: IsolationForest(random_state=0).fit(rows))
    file = scratch / "forest.onnx"
    converted = to_onnx(forest, rows[:1].astype(np.float32), target_opset={"": 17, "ai.onnx.ml": 3})
    file.write_bytes(converted.SerializeToString())
    inputs = [{"X": row[None]} for row in datasets.matrix(split.test[:100]).astype(np.float32)]
    peer = _costs(file, _open_forest, inputs, fitting_s)
    _print(name, "forest in ONNX Runtime", peer, None)
    events = split.test[:5000].to_pylist()
    for form in ("dnf", "scorecard"):
        train = partial(rulecast.train, split.train, teacher=forest, alert_rate=RATE, form=form)
        rules, training_s = _timed(train)
        file = scratch / f"{form}.json"
        file.write_text(rules.to_json(), encoding="utf-8")
        ours = _costs(file, lambda path: rulecast.load(path).check, events, training_s)
        _print(name, f"`{form}`", ours, peer)


def _open_forest(file: Path) -> Callable[[Any], object]:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1  # More threads only spin on a single row.
    settings.log_severity_level = 3
    return partial(onnxruntime.InferenceSession(file, settings).run, ["label"])


def _costs(
    file: Path,
    load: Callable[[Path], Callable[[Any], object]],
    events: Sequence[Any],
    training_s: float,
) -> Costs:
    def load_and_predict() -> Callable[[Any], object]:
        predict = load(file)
        predict(events[0])
        return predict

    predict, load_s = min((_timed(load_and_predict) for _ in range(2)), key=lambda each: each[1])
    pass_s = min(_timed(lambda: [predict(event) for event in events])[1] for _ in range(5))
    return Costs(file.stat().st_size, load_s, pass_s / len(events), training_s)


def _print(name: str, model: str, costs: Costs, peer: Costs | None) -> None:
    cells = [
        f"{costs.size_bytes / 1000:,.0f} kB",
        f"{costs.load_s * 1000:,.1f} ms",
        f"{costs.event_s * 1e6:,.1f} µs",
    ]
    if peer:
        cells = [f"{cell} ({peer[i] / costs[i]:,.0f}x)" for i, cell in enumerate(cells)]
    datasets.print_row([name, model, *cells, f"{costs.training_s:.1f} s"])


def _train_at_size() -> None:
    """Half the fields are heavy-tailed, and all share five latent factors."""
    random = np.random.default_rng(0)
    values = random.normal(size=(FIELDS, 5)) @ random.normal(size=(5, ROWS)) / 3
    values += random.normal(size=(FIELDS, ROWS)) / 2
    values[::2] = np.exp(values[::2])
    table = pa.table({f"f{index}": column for index, column in enumerate(values)})
    started = time.perf_counter()
    _, cpu_s = _timed(lambda: rulecast.train(table))
    elapsed_s = time.perf_counter() - started
    datasets.print_head("training with all defaults", "CPU", "elapsed")
    datasets.print_row(
        [f"{ROWS:,} rows by {FIELDS} fields", f"{cpu_s:.1f} s", f"{elapsed_s:.1f} s"]
    )


def _timed(function: Callable[[], _Result]) -> tuple[_Result, float]:
    started = time.process_time()
    return function(), time.process_time() - started


if __name__ == "__main__":
    main()
