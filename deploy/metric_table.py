"""`python -m deploy.metric_table` rewrites the table of metrics in docs/monitoring.md."""

import re
from collections import defaultdict
from pathlib import Path

from prometheus_client import CollectorRegistry

from rulecast_stream.runtime import metrics

PAGE = Path(__file__).parents[1] / "docs" / "monitoring.md"

_ROLES = {
    "scorer": metrics.ScorerMetrics,
    "watcher": metrics.WatcherMetrics,
    "archiver": metrics.ArchiverMetrics,
    "trainer": metrics.TrainerMetrics,
}
_HEAD = "| Metric | Type | Labels | From | Meaning |\n"


def table():
    roles = defaultdict(list)
    for role, group in _ROLES.items():
        for each in vars(group(CollectorRegistry())).values():
            for family in each.describe() if hasattr(each, "describe") else ():
                name = family.name + ("_total" if family.type == "counter" else "")
                roles[name, family.type, each._labelnames, family.documentation].append(role)
    rows = (
        f"| `{name}` | {kind} | {', '.join(labels)} "
        f"| {'all' if len(found) == len(_ROLES) else ', '.join(found)} | {meaning} |\n"
        for (name, kind, labels, meaning), found in roles.items()
    )
    return _HEAD + "|---" * 5 + "|\n" + "".join(rows)


def page():
    return re.sub(re.escape(_HEAD) + r"(\|.*\n)*", lambda _: table(), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(page())
