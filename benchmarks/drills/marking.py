"""Marks the incidents that `detect` raised against those that were planted.

A planted incident is caught by one that is not `info`, opens during it or within 15 minutes after,
and has a signature with an F1 of 0.3 or more (or none, for a drop). More of those are repeats, and
the rest are others. F1 is taken over the planted period and the hour before it, and is 0 for a
signature that also selects a quarter of the ordinary events.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_address, ip_network
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import rulecast
from benchmarks.drills.shapes import START

_GRACE_SECONDS, _LEAST_F1 = 900, 0.3
_PERSONAL = re.compile(r"@mail\d\.example|fp_[0-9a-f]{12}")


@dataclass
class Catch:
    incident: dict
    minutes: float
    f1: float
    repeats: int
    has_severity: bool
    has_offenders: bool | None  # None where nobody is to blame.


@dataclass
class Marks:
    days: float
    catches: dict[str, Catch | None] = field(default_factory=dict)
    others: list[dict] = field(default_factory=list)
    info: list[dict] = field(default_factory=list)
    framed: set[str] = field(default_factory=set)  # Innocent addresses among the offenders.
    leaks: int = 0  # Incidents that quote an e-mail address or a card.
    unresolved: int = 0  # Still open at the end, an hour or more after their cause stopped.


def mark(folder: Path, incidents: list[dict]) -> Marks:
    truth, labels = json.loads((folder / "truth.json").read_text()), np.load(folder / "planted.npy")
    marks = Marks(truth["days"])
    for incident in sorted(incidents, key=_opened):
        (marks.info if incident["severity"] == "info" else marks.others).append(incident)
        marks.framed |= set(truth["innocent"]) & set(_listed(incident, "address"))
        marks.leaks += bool(_PERSONAL.search(json.dumps(incident)))
    for number, planted in enumerate(truth["planted"]):
        wanted = labels[slice(*planted["rows"])] == number
        hits = [
            (incident, f1)
            for incident in marks.others
            if planted["start"] <= _opened(incident) <= planted["end"] + _GRACE_SECONDS
            and (f1 := _f1(incident["signature"], folder, planted["rows"], wanted)) >= _LEAST_F1
        ]
        for incident, _ in hits:
            marks.others.remove(incident)
            had_time = planted["end"] + 3600 < marks.days * 86400
            marks.unresolved += had_time and incident["status"] == "open"
        marks.catches[planted["name"]] = _catch(planted, *hits[0], len(hits) - 1) if hits else None
    return marks


def _catch(planted: dict, incident: dict, f1: float, repeats: int) -> Catch:
    minutes = (_opened(incident) - planted["start"]) / 60
    has_severity = incident["severity"] in planted["severities"]
    return Catch(incident, minutes, f1, repeats, has_severity, _has_offenders(planted, incident))


def _opened(incident: dict) -> float:
    return datetime.fromisoformat(incident["opened"]).timestamp() - START


def _listed(incident: dict, *kinds: str) -> list[str]:
    return [each["value"] for each in incident["offenders"] if each["kind"] in kinds]


def _has_offenders(planted: dict, incident: dict) -> bool | None:
    """Whether three true addresses (or all, if fewer) are listed, and at most a fifth are false."""
    if planted["blamed"] is None:
        return None
    if planted["blamed"] == "account":
        # An e-mail address is listed as a hash, which only its count can tell from another's.
        accounts = [each for each in incident["offenders"] if each["kind"] == "account"]
        return any(
            each["value"] == planted["account"] or 0.5 <= each["events"] / planted["events"] <= 1.2
            for each in accounts[:1]
        )
    guilty = [ip_address(text) for text in planted["addresses"]]
    blocks = [ip_network(text, strict=False) for text in _listed(incident, "address", "network")]
    found = [{address for address in guilty if address in block} for block in blocks]
    is_enough = len(set().union(*found)) >= min(3, len(guilty))
    return is_enough and found.count(set()) <= len(found) / 5


def _f1(signature: list[dict], folder: Path, rows: list[int], wanted: np.ndarray) -> float:
    if not signature or not wanted.any():
        return float(not signature and not wanted.any())
    chosen = _select(signature, folder / "events.parquet", rows[1])[slice(*rows)]
    if (chosen & ~wanted).sum() > (~wanted).sum() / 4:
        return 0.0
    return float(2 * (chosen & wanted).sum() / (chosen.sum() + wanted.sum()))


def _select(signature: list[dict], file: Path, until_row: int) -> np.ndarray:
    rules, flags = rulecast.RuleSet.from_json(json.dumps({"or": signature})), []
    columns = sorted({name.split(".")[0] for name in rules.document.fields})
    for batch in pq.ParquetFile(file).iter_batches(250_000, columns=columns):
        flags.append(rules.flags(batch))
        if sum(map(len, flags)) >= until_row:
            break
    return np.concatenate(flags)
