"""The drills' marker, on incidents whose marks are known."""

import json
from datetime import UTC, datetime

import pytest

from benchmarks.drills.files import write_drill
from benchmarks.drills.marking import mark
from benchmarks.drills.shapes import START
from benchmarks.drills.sites import DRILLS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drill")
    write_drill(DRILLS["tiny"], folder, seed=99)
    return folder


def raised(folder, name, minutes=2, **changes):
    """A perfect incident for the planted one of that name, but for the changes."""
    truth = json.loads((folder / "truth.json").read_text())
    (planted,) = (each for each in truth["planted"] if each["name"] == name)
    addresses = planted["addresses"]
    condition = {"field": "c-ip", "operator": "in", "value": addresses}
    return {
        "opened": datetime.fromtimestamp(START + planted["start"] + minutes * 60, UTC).isoformat(),
        "status": "resolved",
        "severity": planted["severities"][0],
        "signature": [{"and": [condition]}] if addresses else [],
        "offenders": [{"kind": "address", "value": each, "events": 1} for each in addresses[:5]],
    } | changes


@pytest.mark.parametrize("name", ["brute force", "small botnet", "silence"])
def test_a_perfect_incident_catches_only_its_own(folder, name):
    marks = mark(folder, [raised(folder, name)])
    catch = marks.catches[name]
    assert [each for each, found in marks.catches.items() if found] == [name]
    assert (catch.f1, round(catch.minutes), catch.repeats, catch.has_severity) == (1, 2, 0, True)
    assert catch.has_offenders is (None if name == "silence" else True)
    assert marks.others == []


@pytest.mark.parametrize(
    "changes",
    [
        {"minutes": -1},
        {"minutes": 31},
        {"signature": []},
        {"signature": [{"and": [{"field": "sc-status", "operator": ">", "value": 0}]}]},
    ],
)
def test_an_incident_at_another_time_or_for_other_events_is_an_other(folder, changes):
    marks = mark(folder, [raised(folder, "brute force", **changes)])
    assert (marks.catches["brute force"], len(marks.others)) == (None, 1)


def test_info_catches_nothing_and_a_second_incident_is_a_repeat(folder):
    info = raised(folder, "scraper", severity="info")
    wrong = raised(folder, "scan", 1, severity="page", offenders=[], status="open")
    marks = mark(folder, [info, raised(folder, "scan"), wrong])
    catch = marks.catches["scan"]
    assert (marks.catches["scraper"], marks.info, marks.unresolved) == (None, [info], 1)
    assert (catch.repeats, catch.has_severity, catch.has_offenders) == (1, False, False)
