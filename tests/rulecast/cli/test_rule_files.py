"""`rules show` and `rules diff` on files, with no broker."""

import json
import sys

import pytest

from rulecast.cli.app import main
from rulecast.cli.common import connection


@pytest.fixture
def rules(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connection, "Cluster", lambda _: pytest.fail("it asked for a broker"))
    for name, limit in ("old.json", 900), ("new.json", 500):
        slow = {"id": "slow", "and": [{"field": "ms", "operator": ">", "value": limit}]}
        (tmp_path / name).write_text(json.dumps({"or": [slow]}))
    (tmp_path / "events.jsonl").write_text('{"ms": 100}\n{"ms": 700}\n{"ms": 1000}\n')

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rulecast", "rules", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_a_file_is_shown_as_sentences(rules):
    status, printed = rules("show", "old.json", "--text")
    assert (status, "ms is above 900" in printed) == (0, True)


def test_two_files_are_compared_on_data(rules):
    status, printed = rules("diff", "old.json", "new.json", "--data", "events.jsonl")
    assert (status, "Newly flagged: 1" in printed) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("diff", "old.json"), "two files"),
        (("show", "old.json", "--shadow"), "a file has no"),
        (("show", "absent.json"), "absent.json"),
        (("show", "ABSENT.JSON"), "ABSENT.JSON"),
    ],
)
def test_a_mistake_is_named(rules, arguments, cause):
    status, printed = rules(*arguments)
    assert (status != 0, cause in printed) == (True, True)
