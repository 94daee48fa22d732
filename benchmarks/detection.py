"""What the rules find: true anomalies, values far out, no more than the budget; and what stays.

    python -m benchmarks.detection DATA_FOLDER

It takes about 3 minutes; `--seeds 1` a third of that.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import rulecast
from benchmarks import datasets
from benchmarks.datasets import Split
from rulecast.training import TrainedRuleSet
from rulecast_stream.rules.document import GUARD_PREFIX, Rule

FAR_FACTOR = 1000
BUDGETS = (2_000, 0.01), (20_000, 0.01), (20_000, 0.001), (200_000, 0.001)
LATER_ROWS = 300_000
WINDOW_ROWS, RETRAINS = 20_000, 5


def main() -> None:
    arguments = datasets.parse_arguments(__doc__, datasets.DETECTION_SETS)
    _true_labels(arguments.folder, arguments.sets, range(arguments.seeds))
    _budgets(range(arguments.seeds))
    _retrains(range(arguments.seeds))


def _true_labels(folder: Path, names: Sequence[str], seeds: range) -> None:
    titles = "forest's F1", "rules' F1", "learned rules", "conditions", "far values flagged"
    datasets.print_head("set", "true rate", *titles)
    means = {}
    for half, sets in datasets.DETECTION_HALVES.items():
        chosen = [name for name in sets if name in names]
        for name in chosen:
            runs = [_run(datasets.load_split(folder, name, seed), seed) for seed in seeds]
            rate, *means[name] = np.mean(runs, axis=0)
            datasets.print_row([name, f"{rate:.2%}", *_cells(means[name])])
        if chosen:
            _print_mean(half, [means[name] for name in chosen])
    _print_mean("all", list(means.values()))


def _print_mean(title: str, rows: Sequence[Sequence[float]]) -> None:
    cells = (f"**{cell}**" for cell in _cells(np.mean(rows, axis=0)))
    datasets.print_row([f"**{title}**", "", *cells])


def _cells(figures: Iterable[float]) -> list[str]:
    return list(map(format, figures, (".3f", ".3f", ".1f", ".1f", ".1%")))


def _run(split: Split, seed: int) -> tuple[float, ...]:
    forest = datasets.default_forest(split, split.true_rate, seed)
    rules = rulecast.train(split.train, alert_rate=split.true_rate, seed=seed)
    flagged = rules.flags(split.test)
    learned = _learned(rules)
    return (
        split.true_rate,
        datasets.f1(datasets.forest_flags(forest, split.test), split.test_labels),
        datasets.f1(flagged, split.test_labels),
        len(learned),
        sum(len(rule.conditions) for rule in learned),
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


def _retrains(seeds: range) -> None:
    """Each retrain has another seed, and a window that has moved on by a tenth."""
    datasets.print_head("retraining", "rules kept", "of")
    for title, continues in ("from the previous rules", True), ("afresh", False):
        kept = total = 0
        for seed in seeds:
            traffic, previous = datasets.steady_traffic(2 * WINDOW_ROWS, seed), None
            for n in range(RETRAINS + 1):
                window = traffic[n * WINDOW_ROWS // 10 :][:WINDOW_ROWS]
                start = previous if continues else None
                rules = rulecast.train(window, alert_rate=0.01, seed=n, previous=start)
                if previous:
                    total += len(_learned(previous))
                    kept += sum(rule in _learned(rules) for rule in _learned(previous))
                previous = rules
        datasets.print_row([title, kept, total])


def _learned(rules: TrainedRuleSet) -> list[Rule]:
    return [rule for rule in rules.document.rules if not rule.id.startswith(GUARD_PREFIX)]


if __name__ == "__main__":
    main()
