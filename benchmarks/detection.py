"""What the rules find: true anomalies, values far out, and no more than the budget.

    python -m benchmarks.detection DATA_FOLDER

It takes about 6 minutes; `--seeds 1` a third of that.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import rulecast
from benchmarks import datasets
from benchmarks.datasets import Split
from rulecast.training import TrainedRuleSet

FAR_FACTOR = 1000
BUDGETS = (2_000, 0.01), (20_000, 0.01), (20_000, 0.001), (200_000, 0.001)
LATER_ROWS = 300_000


def main() -> None:
    arguments = datasets.parse_arguments(__doc__, datasets.DETECTION_SETS)
    _true_labels(arguments.folder, arguments.sets, range(arguments.seeds))
    _budgets(range(arguments.seeds))


def _true_labels(folder: Path, names: Sequence[str], seeds: range) -> None:
    datasets.print_head("set", "true rate", "forest's F1", "rules' F1", "far values flagged")
    means = []
    for name in names:
        runs = [_run(datasets.load_split(folder, name, seed), seed) for seed in seeds]
        rate, forest, rules, far = np.mean(runs, axis=0)
        means.append((forest, rules, far))
        datasets.print_row([name, f"{rate:.2%}", f"{forest:.3f}", f"{rules:.3f}", f"{far:.1%}"])
    forest, rules, far = np.mean(means, axis=0)
    datasets.print_row(["**mean**", "", f"**{forest:.3f}**", f"**{rules:.3f}**", f"**{far:.1%}**"])


def _run(split: Split, seed: int) -> tuple[float, float, float, float]:
    forest = datasets.default_forest(split, split.true_rate, seed)
    rules = rulecast.train(split.train, alert_rate=split.true_rate, seed=seed)
    flagged = rules.flags(split.test)
    return (
        split.true_rate,
        datasets.f1(datasets.forest_flags(forest, split.test), split.test_labels),
        datasets.f1(flagged, split.test_labels),
        _far_values_flagged(rules, split.train, split.test.filter(~flagged)[:200]),
    )


def _far_values_flagged(rules: TrainedRuleSet, training: pa.Table, normal: pa.Table) -> float:
    """Set each learned number in turn to 1,000 times its largest value, in unflagged rows."""
    shares = []
    for field, reading in rules.report["features"].items():
        if reading == "number":
            far = pa.repeat(FAR_FACTOR * float(pc.max(training[field]).as_py()), len(normal))
            index = normal.column_names.index(field)
            shares.append(rules.flags(normal.set_column(index, field, far)).mean())
    return float(np.mean(shares))


def _budgets(seeds: range) -> None:
    datasets.print_head("training events", "asked for", "on later events, by seed")
    later = datasets.steady_traffic(LATER_ROWS, seed=1000, first=max(BUDGETS)[0])
    for rows, rate in BUDGETS:
        trained = (
            rulecast.train(datasets.steady_traffic(rows, seed), alert_rate=rate) for seed in seeds
        )
        rates = ", ".join(f"{rules.flags(later).mean():.3%}" for rules in trained)
        datasets.print_row([f"{rows:,}", f"{rate:.1%}", rates])


if __name__ == "__main__":
    main()
