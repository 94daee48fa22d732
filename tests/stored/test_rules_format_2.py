"""Rule documents of format 2, and the format 1 base that they join. Never regenerate them."""

import json
from pathlib import Path

import pytest

import rulecast
from rulecast_stream.kafka.control.models import PublishedModels
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.rules.document import content_digest
from tests.support.rule_cases import scorers_ids

FROZEN = Path(__file__).parent / "format-2" / "rules"
EXPECTED = json.loads((FROZEN / "expected.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED["digests"])
def test_a_document_keeps_its_text_and_its_digest(name):
    rules = rulecast.load(FROZEN / f"{name}.json")
    assert rules.to_json() == (FROZEN / f"{name}.json").read_text()
    assert content_digest(rules.document) == EXPECTED["digests"][name]


def test_the_records_merge_as_they_did_and_give_the_same_verdicts():
    models = PublishedModels()
    models.apply(
        ControlEntry(kind, "shop", (FROZEN / f"{name}.json").read_bytes())
        for kind, name in {"rules": "base", "operator": "operator"}.items()
    )
    merged = models["shop"].with_operator_rules(models["shop"].rules)
    assert merged == rulecast.load(FROZEN / "merged.json").document
    messages = [json.dumps(each["event"]).encode() for each in EXPECTED["events"]]
    assert scorers_ids(merged, messages) == [each["rules"] for each in EXPECTED["events"]]


def test_request_conditions_keep_their_text_their_digest_and_their_verdicts():
    expected = json.loads((FROZEN / "requests-expected.json").read_bytes())
    rules = rulecast.load(FROZEN / "requests.json")
    assert rules.to_json() == (FROZEN / "requests.json").read_text()
    assert content_digest(rules.document) == expected["digest"]
    messages = [json.dumps(each["event"]).encode() for each in expected["events"]]
    assert scorers_ids(rules.document, messages) == [each["rules"] for each in expected["events"]]
