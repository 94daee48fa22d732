"""The merge of operator rules with a model's, and what scorers make of it."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer

from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.export.python import compile_check
from rulecast_stream.kafka.control.scorers import check_scorers_can_read
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.operator_rules import as_operator_rules, merge
from tests.support.deployment import until


def has(name, field=None, **more):
    return {"id": name, "and": [{"field": field or name, "operator": "present"}]} | more


def merged(base, operator):
    """As `rules show --merged` prints it, and an export reads it."""
    document = merge(parse_document(base), as_operator_rules(parse_document(operator)))
    assert parse_document(document.to_json()) == document
    return document


def ids(document, *fields):
    return compile_check(document)(dict.fromkeys(fields, 1))


@pytest.mark.parametrize("base_format", [1, 2])
@pytest.mark.parametrize("operator_format", [1, 2])
def test_each_documents_exceptions_keep_the_meaning_of_its_format(base_format, operator_format):
    document = merged(
        {"format": base_format, "or": [has("learned", "x")], "unless": [has("in_base")]},
        {"format": operator_format, "or": [has("own", "x")], "unless": [has("in_operator")]},
    )
    assert document.format == max(base_format, operator_format)
    assert ids(document, "x") == ["own", "learned"]
    assert ids(document, "x", "in_base") == {1: [], 2: ["own"]}[base_format]
    assert ids(document, "x", "in_operator") == {1: [], 2: ["own"]}[operator_format]


@pytest.mark.parametrize(
    "operator", [{"unless": [has("u")]}, {"or": [has("b")], "unless": [has("u", include_own=True)]}]
)
def test_a_merge_that_needs_nothing_new_is_in_format_1(operator):
    document = merged({"or": [has("a")]}, operator | {"format": 2})
    assert (document.format, ids(document, "a"), ids(document, "a", "b", "u")) == (1, ["a"], [])


@pytest.mark.parametrize("in_base", [True, False])
def test_a_new_condition_makes_the_merge_format_2_and_old_exceptions_still_cover_all(in_base):
    ends = {"id": "new", "and": [{"field": "x", "operator": "ends with", "value": 1}]}
    new, old = {"format": 2, "or": [ends]}, {"or": [has("old", "x")], "unless": [has("u")]}
    document = merged(new, old) if in_base else merged(old, new)
    assert document.format == 2
    assert (sorted(ids(document, "x")), ids(document, "x", "u")) == (["new", "old"], [])


def test_an_operator_document_means_the_same_alone():
    written = {"format": 2, "or": [has("own")], "unless": [has("u")]}
    shown = as_operator_rules(parse_document(written)).to_json()
    assert ids(parse_document(shown), "own", "u") == ["own"]


def test_after_a_retrain_a_field_is_still_covered_and_a_lost_id_covers_nothing():
    unless = [has("by_id", rules=["old"]), has("by_field", fields=["app"])]
    before, after = (
        merged({"or": [has(name, "app.version"), has("ms")]}, {"format": 2, "unless": unless})
        for name in ("old", "new")
    )
    event = "app.version", "ms"
    assert ids(before, *event, "by_id") == ids(after, *event, "by_field") == ["ms"]
    assert ids(after, *event, "by_id") == ["new", "ms"]


def test_a_name_follows_the_rule_of_its_own_document():
    document = merged(
        {"format": 2, "or": [has("x"), has("y")], "unless": [has("in_base", rules=["x"])]},
        {"format": 2, "or": [has("x")], "unless": [has("u", rules=["x"]), has("y", rules=["y"])]},
    )
    assert ids(document, "x") == ["operator-x", "x"]
    assert ids(document, "x", "u") == ["x"]
    assert ids(document, "x", "in_base") == ["operator-x"]
    assert ids(document, "y") == []


@pytest.mark.parametrize(
    ("in_base", "in_operator", "renamed"),
    [
        (["x", "operator-x"], ["x"], ["operator-x-2"]),
        (["x"], ["x", "operator-x"], ["operator-x-2", "operator-x"]),
        (["x" * 200], ["x" * 200], [f"operator-{'x' * 189}-2"]),
    ],
)
def test_a_renamed_rule_gets_a_valid_id_of_its_own(in_base, in_operator, renamed):
    documents = ({"or": [has(name, "f") for name in names]} for names in (in_base, in_operator))
    assert ids(merged(*documents), "f") == renamed + in_base


def test_format_2_is_refused_while_a_scorer_of_release_0_2_runs(site):
    clients, _ = site.create_topics().connect()
    documents = [parse_document({"format": each, "unless": [has("u")]}) for each in (1, 2)]
    check_scorers_can_read(documents[1], clients)

    names = dict.fromkeys(("group.id", "client.id"), f"{site.name}-scorer")
    with closing(Consumer(site.client | names)) as old_scorer:
        old_scorer.subscribe([site.topic])
        until(lambda: old_scorer.poll(0.05) or old_scorer.assignment())
        check_scorers_can_read(documents[0], clients)
        with pytest.raises(InvalidDocument, match=r"0\.2 run on '127\.0\.0\.1'.*upgrade every"):
            check_scorers_can_read(documents[1], clients)

        site.send([documents[1].to_json()], site.control_topic, key="rules/default")
        assert "FAIL  Model default: scorers of release" in site.run("doctor", check=False).stdout
