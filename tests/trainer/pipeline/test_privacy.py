import io
import re
import uuid

import numpy as np
import orjson
import pytest

from rulecast import RuleSet
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.pipeline.training import train_model

ROWS = 1500
NAMES = [a + b + c for a in "bcdfghklmn" for b in "aeiou" for c in ("rna", "lbert", "ndy", "ssa")]


def train(tmp_path, events, **options):
    (file := tmp_path / "events.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    return train_model(open_data(file), TrainingOptions(alert_rate=0.05, form="dnf", **options))


def everything_written(trained):
    return everything_stored(trained) + trained.summary()


def everything_stored(trained):
    header = np.load(io.BytesIO(trained.teacher_file[1]))["header"].tobytes()
    parts = trained.document.to_json(), orjson.dumps(trained.report), header
    return b"".join(parts).decode()


def events_with(extra):
    numbers = np.random.default_rng(0).normal(size=ROWS).tolist()
    return [{"n": number, **extra(row)} for row, number in enumerate(numbers)]


def private_values(row):
    return {
        "path": "/cb?token=hunter2" if row % 4 == 0 else "/admin" if row % 50 == 1 else "/",
        "header": "Bearer hunter2hunter2hunter2",
        "contact": ["ada@example.com", "none", "none"][row % 3],
        "release": "https://deploy:hunter2@example.com/shop",
        "paid_with": [4111111111111111, 5555555555554444][row % 2],
        "payment_ref": 4111111111111111 if row % 5 == 0 else row * 7 % 100,
        "pair": [{"name": "Cookie", "value": "hunter2"}, {"name": "Accept", "value": "any"}][
            row % 2
        ],
    }


@pytest.mark.parametrize("include", [(), ("*",)])
@pytest.mark.parametrize("is_masked", [False, True])
def test_nothing_private_is_written_and_live_values_do_not_flood(tmp_path, is_masked, include):
    live = events_with(private_values)
    masked = [orjson.loads(DEFAULT_SECRETS.to_json(event, "")) for event in live]
    trained = train(tmp_path, masked if is_masked else live, include=include)
    assert not re.search(r"hunter2|ada@|41111111|55555555", everything_written(trained))
    assert "***" not in everything_stored(trained)  # Only the summary's examples hold masks.
    rules = RuleSet(trained.document)
    assert np.mean([rules.check(event) is not None for event in live]) < 0.07
    assert rules.check(live[1])


@pytest.mark.parametrize(
    "key",
    [
        lambda row: f"{NAMES[row % 200]}.x{row}@example.com",
        lambda row: f"{NAMES[row % 3]}@example.com",
        lambda row: str(uuid.UUID(int=row * 7**40)),
        lambda row: str(7_000_001 + row * 13),
        lambda row: NAMES[row % 200] + NAMES[row // 200],
        lambda row: NAMES[row % 70],
    ],
)
def test_keys_that_are_data_are_named_once_by_their_object(tmp_path, key):
    trained = train(tmp_path, events_with(lambda row: {"shared_with": {key(row): "read"}}))
    assert trained.report["left_out"] == {"shared_with.*": "keys that are data"}
    assert not re.search(r"shared_with\.[^*]", everything_written(trained))


def test_one_event_with_thousands_of_keys_costs_no_rows_and_no_optional_field(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("rulecast_stream.datasets.reservoir.MAX_CELLS", 100_000)
    events = events_with(lambda row: {"refund": row % 7} if row % 60 == 0 else {})
    events[5] |= {first + second: 1 for first in NAMES[:20] for second in NAMES}
    report = train(tmp_path, events).report
    assert (report["sampled_rows"], set(report["features"])) == (ROWS, {"n", "refund"})
    assert len(orjson.dumps(report)) < 2000


def test_the_report_stays_small_when_many_keys_are_excluded(tmp_path):
    events = events_with(lambda row: {"seen": {NAMES[row % 200] + NAMES[row // 200]: 1}})
    assert train(tmp_path, events, exclude=["seen"]).report["left_out"] == {"seen.*": "excluded"}
