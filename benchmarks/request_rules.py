"""What default rules flag among requests with planted incidents.

    python -m benchmarks.request_rules FOLDER... [--new-route /ROUTE]

Each folder holds `events.jsonl`, in the order of its `time` field, and `truth.json`:
`{"from": EPOCH_SECONDS, "planted": {NAME: {"rows": [LINE_NUMBERS]}}}`. The rules are trained on the
events before `from`. `--new-route` counts apart a route that is launched after that.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.json import read_json

import rulecast
from benchmarks import datasets
from rulecast_stream.rules.document import GUARD_PREFIX

DAY = 86_400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--new-route", default="")
    arguments = parser.parse_args()
    runs = [_run(folder, arguments.new_route) for folder in arguments.folders]
    datasets.print_head("flagged", *(folder.name for folder in arguments.folders))
    for name in dict.fromkeys(name for run in runs for name in run):
        datasets.print_row([name, *(run.get(name, "") for run in runs)])


def _run(folder: Path, new_route: str) -> dict[str, str]:
    truth = json.loads((folder / "truth.json").read_text())
    events = read_json(folder / "events.jsonl")
    seconds = events["time"].cast(pa.timestamp("ms", "UTC")).cast(pa.int64()).to_numpy() / 1000
    rules = rulecast.train(events.filter(seconds < truth["from"]))
    flagged, ordinary = rules.flags(events), seconds >= truth["from"]
    guards = sum(rule.id.startswith(GUARD_PREFIX) for rule in rules.document.rules)
    figures = {"learned rules, and guards": f"{len(rules.document.rules) - guards}, {guards}"}
    for name, planted in sorted(truth["planted"].items()):
        if planted["rows"]:
            figures[name] = f"{flagged[planted['rows']].mean():.0%}"
            ordinary[planted["rows"]] = False
    figures["all ordinary events"] = f"{flagged[ordinary].mean():.3%}"
    if new_route:
        ordinary &= pc.not_equal(events["uri"], new_route).fill_null(True).to_numpy()
        figures["without the new route"] = f"{flagged[ordinary].mean():.3%}"
    days = ((seconds[ordinary] - truth["from"]) // DAY).astype(np.int64)
    by_day = np.bincount(days, flagged[ordinary]) / np.bincount(days)
    return figures | {"on their worst day": f"{by_day.max():.3%}"}


if __name__ == "__main__":
    main()
