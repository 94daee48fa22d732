"""The scorer and `RuleSet.check` give the verdicts that the conformance file states."""

import pytest

from rulecast.ruleset import RuleSet
from rulecast_stream.columns.events import parse_event
from rulecast_stream.export.python import compile_check
from tests.support.rule_cases import conformance_cases, scorers_ids

pytestmark = pytest.mark.parametrize("case", conformance_cases(), ids=lambda case: case.name)


def test_the_batch_evaluator(case):
    assert scorers_ids(case.document, case.messages, case.time_ms) == case.expected


def test_checking_one_event(case):
    check = compile_check(case.document)
    assert [check(parse_event(each), case.time_ms) for each in case.messages] == case.expected
    if case.time_ms is None:
        anomalies = map(RuleSet(case.document).check, case.messages)
        assert [each is not None for each in anomalies] == [bool(ids) for ids in case.expected]
