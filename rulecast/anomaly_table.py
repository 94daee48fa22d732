"""`RuleSet.anomalies`: the anomalies of some data, as the caller's kind of frame."""

import os
import sys
from collections.abc import Iterable
from typing import Any

import orjson
import pyarrow as pa

from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.requester import requester_fields
from rulecast_trainer.evaluation.file_scoring import FileScorer
from rulecast_trainer.teachers.frames import frame_library

_TEXT = pa.large_string()


def anomaly_frame(scoring: FileScorer, data: Any) -> Any:
    """A pandas frame has the index of the flagged rows. Files give an Arrow table."""
    table = _anomaly_table(scoring, has_files=isinstance(data, str | os.PathLike))
    library = frame_library(data)
    if library == "polars":
        return sys.modules["polars"].from_arrow(table)
    if library != "pandas":
        return table
    frame = table.to_pandas().set_axis(data.index[table["row"].to_numpy()])
    frame["rules"] = frame["rules"].map(list)  # Arrow gives arrays, which compare item by item.
    return frame


def _anomaly_table(scoring: FileScorer, *, has_files: bool) -> pa.Table:
    """The columns depend on the rules and the kind of data, never on what was flagged."""
    document, secrets = scoring.scorer.document, scoring.scorer.secrets
    types = {"file": _TEXT} if has_files else {}
    types |= {"row": pa.int64(), "reason": _TEXT, "rules": pa.list_(_TEXT)}
    types |= dict.fromkeys(requester_fields(document, secrets), _TEXT)
    types |= {"score": pa.int64()} if document.scorecard else {}
    types |= {"time": _TEXT} if has_files else {}  # A frame has its own to join to.
    schema = pa.schema(types)
    found: Iterable[Iterable[Anomaly]] = map(scoring.anomalies, scoring.batches())
    if has_files:  # On all cores, and with times.
        found = (map(orjson.loads, lines) for lines in scoring.lines())
    batches = [pa.RecordBatch.from_pylist([*map(_flatten, each)], schema) for each in found]
    table = pa.Table.from_batches(batches, schema)
    return (
        table.cast(pa.schema(types | {"time": pa.timestamp("ms", "UTC")})) if has_files else table
    )


def _flatten(anomaly: Anomaly) -> dict[str, Any]:
    anomaly |= anomaly["source"]
    anomaly["rules"] = [rule["id"] for rule in anomaly["rules"]]
    if "score" in anomaly:
        anomaly["score"] = anomaly["score"]["total"]
    return anomaly
