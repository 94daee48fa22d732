import copy
import json

import jsonschema
import pytest

from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.rules import document as limits
from rulecast_stream.rules.document import parse_document
from tests.support.rule_cases import SCHEMA_FOLDER, conformance_cases

SCHEMA = json.loads((SCHEMA_FOLDER / "rules.schema.json").read_bytes())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)

HIGH = {"field": "c1", "operator": ">", "value": 90}
FULL = {
    "format": 1,
    "model": "checkout",
    "version": "v1",
    "topics": ["requests"],
    "where": [{"field": "path", "operator": "starts with", "value": "/checkout"}],
    "or": [{"and": [{"field": "geo", "operator": "not in", "value": ["DE"], "or_missing": True}]}],
    "scorecard": {"threshold": 9, "rules": [{"points": 35, "and": [HIGH | {"of": "length"}]}]},
    "unless": [
        {
            "id": "a",
            "expires": "2027-01-31T12:00:00Z",
            "and": [{"field": "u", "operator": "missing"}],
        }
    ],
    "about": {},
}
FORMAT_2 = {
    "format": 2,
    "or": [{"own": True, "and": [HIGH]}],
    "unless": [{"rules": ["a"], "fields": ["b"], "include_own": True, "and": [HIGH]}],
}
ODD_VALUES = [
    None,
    True,
    False,
    0,
    1,
    1.0,
    1.5,
    -3,
    10**9 + 1,
    2**53 - 1,
    2**53,
    [],
    ["a"],
    [[]],
    {},
]
ODD_VALUES += ["", "5", "a\n", "x" * 201, "x" * 501, "length", ">", "in", "contains", "present"]
TIMES = ["2027-01-31 12:00+01:00", "2027-01-31t12:00:00.123456789z", "2027-01-31T12:00:00-0330"]
TIMES += ["2027-01-31", "2027-01-31T12:00:00", "2027-13-01T00:00:00Z", "2027-01-31T24:00:00Z"]
KEYS = ["value", "of", "or_missing", "points", "id", "expires", "conditions", "any_of"]
KEYS += ["own", "include_own"]


def is_accepted(written):
    try:
        parse_document(json.dumps(written))
    except InvalidDocument as error:
        assert "\n" not in str(error)
        return False
    return True


def variations(part):
    """Every way to drop, replace or add one value, at any depth."""
    if not isinstance(part, dict | list):
        return
    for key in list(part) if isinstance(part, dict) else range(len(part)):
        dropped = copy.copy(part)
        del dropped[key]
        yield dropped
        for value in [*ODD_VALUES, *(TIMES if key == "expires" else ()), *variations(part[key])]:
            changed = copy.copy(part)
            changed[key] = value
            yield changed
    if isinstance(part, dict):
        yield from (part | {key: value} for key in KEYS for value in (None, False, 1, "length"))


def test_the_json_schema_and_the_parser_accept_the_same_documents():
    VALIDATOR.check_schema(SCHEMA)
    documents = [*variations(FULL), *ODD_VALUES, {"scorecard": None}, {"unless": []}, {"where": []}]
    documents += variations(FORMAT_2)
    documents += [{"unless": [{"and": [HIGH], key: ["a"]}]} for key in ("rules", "fields")]
    accepted = [is_accepted(each) for each in documents]
    disputed = [
        each for each, ok in zip(documents, accepted, strict=True) if VALIDATOR.is_valid(each) != ok
    ]
    assert disputed[:3] == []
    assert 100 < sum(accepted) < len(accepted) - 500


def test_the_json_schema_and_the_parser_accept_the_same_conditions():
    options = [{}, {"ignore_case": True}, {"name": "ours"}]
    options += [{"of": of} for of in ("length", "route", "punctuation", "family")]
    options.append({"of": "punctuation", "ignore_case": True})
    values = {">": 1, "in": ["--"], "ends with": "a", "in network": ["::1"], "contains": "a"}
    tests = [{"operator": operator, "value": value} for operator, value in values.items()]
    tests.append({"operator": "missing"})
    written = [(n, test | option) for n in (1, 2) for test in tests for option in options]
    items = [*MARKS, "+", "%", "%%", "-.", "---", "a", ""]
    written += [(2, {"of": "punctuation", "operator": "in", "value": [each]}) for each in items]
    documents = [with_condition(each) | {"format": n} for n, each in written]
    assert [each for each in documents if VALIDATOR.is_valid(each) != is_accepted(each)] == []


def with_condition(condition):
    return {"format": 2, "or": [{"and": [{"field": "a"} | condition]}]}


@pytest.mark.parametrize(
    "new",
    [
        {"operator": "ends with", "value": "a"},
        {"operator": "not in network", "value": []},
        *({"operator": "in", "value": [], "of": of} for of in ("route", "punctuation", "family")),
        {"operator": "in", "value": [], "ignore_case": True},
        {"operator": "in", "value": [], "name": "ours"},
    ],
)
def test_a_new_condition_needs_format_2_wherever_it_stands(new):
    conditions = [HIGH, {"field": "a"} | new]
    places = {
        r"where\[1\]": {"where": conditions, "or": []},
        r"or\[0\].and\[1\]": {"or": [{"and": conditions}]},
        r"unless\[0\].and\[1\]": {"unless": [{"and": conditions}]},
        "scorecard": {"scorecard": {"threshold": 1, "rules": [{"points": 1, "and": conditions}]}},
    }
    for place, written in places.items():
        assert parse_document(written | {"format": 2}).format == 2
        with pytest.raises(InvalidDocument, match=f'{place}.* of format 2; write "format": 2'):
            parse_document(written | {"format": 1})
        if "unless" in written:
            with pytest.raises(InvalidDocument, match='write "format": 2'):
                parse_document(written)
        else:
            assert parse_document(written).format == 2


@pytest.mark.parametrize(
    ("operator", "value", "keys", "message"),
    [
        ("in network", ["10.1.2.3/8"], {}, "host bits set; write '10.0.0.0/8'"),
        ("in network", ["2001:db8::1/32"], {}, "write '2001:db8::/32'"),
        ("in network", ["10.0.0.0/33"], {}, "from 0 to 32"),
        ("in network", ["10.0.0.0/255.0.0.0"], {}, "from 0 to 32"),
        ("in network", ["::/"], {}, "from 0 to 128"),
        ("in network", ["10.0/16"], {}, "'10.0/16' is not an IP address"),
        ("in network", ["fe80::1%eth0"], {}, "not an IP address"),
        ("in network", "10.0.0.0/8", {}, "needs a list"),
        ("in network", [], {"of": "route"}, "does not read a field's route"),
        ("in network", [], {"ignore_case": True}, "takes no 'ignore_case'"),
        ("in", ["../"], {"of": "punctuation"}, "'../' is not a mark"),
        ("contains", "'", {"of": "punctuation"}, "use 'in', 'not in'"),
        ("contains", "a", {"name": "ours"}, "'name' names a list"),
    ],
)
def test_a_refused_request_condition_names_its_cause(operator, value, keys, message):
    with pytest.raises(InvalidDocument, match=message):
        parse_document(with_condition({"operator": operator, "value": value} | keys))


def test_a_rules_id_follows_how_it_reads_its_field_and_not_its_lists_name():
    def rule_id(**keys):
        return parse_document(with_condition({"operator": "in", "value": ["a"]} | keys)).rules[0].id

    assert rule_id() == rule_id(name="ours") == rule_id(ignore_case=False)
    assert len({rule_id(), rule_id(ignore_case=True), rule_id(of="route")}) == 3


def test_what_is_written_fits_the_schema_and_reads_back_the_same():
    for document in [parse_document(FULL), *(case.document for case in conformance_cases())]:
        VALIDATOR.validate(document.to_dict())
        assert parse_document(document.to_json()) == document


def test_a_bare_document_takes_its_ids_and_version_from_its_content():
    low = {"field": "c2", "operator": "in", "value": [200, "a"]}
    first = parse_document({"or": [{"and": [HIGH, low]}]})
    respelt = parse_document({"or": [{"and": [low | {"value": ["a", "200"]}, HIGH]}]}, "other")
    changed = parse_document({"or": [{"and": [HIGH | {"value": 91}, low]}]})
    assert (first.model, respelt.model) == ("default", "other")
    assert first.rules[0].id == respelt.rules[0].id != changed.rules[0].id
    assert (
        parse_document({"or": [{"and": [HIGH, low]}]}).version == first.version != changed.version
    )


def test_a_document_that_needs_nothing_new_is_written_as_format_1():
    plain = {"or": [{"and": [HIGH]}]}
    for written in (plain, {"or": [{"and": [HIGH], "own": False}]}):
        assert parse_document(written | {"format": 2}).to_json() == parse_document(plain).to_json()


def test_whatever_changes_an_exceptions_meaning_changes_the_version():
    limits = [{}, {"rules": ["a"]}, {"fields": ["a"]}, {"include_own": True}]
    written = [{"format": 2, "unless": [{"and": [HIGH]} | each]} for each in limits]
    written.append(written[0] | {"format": 1})
    assert len({parse_document(each).version for each in written}) == len(written)


def test_equal_rules_get_different_ids():
    assert len({rule.id for rule in parse_document({"or": [{"and": [HIGH]}] * 3}).rules}) == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"format": 3, "or": []}, "unknown format 3"),
        (FORMAT_2 | {"format": 1}, r"""or\[0\]: 'own' is a key of format 2; write "format": 2"""),
        ({"unless": [{"and": [HIGH], "fields": ["a"]}]}, "'fields' is a key of format 2; write"),
        (FORMAT_2 | {"unless": [{"and": [HIGH], "rules": []}]}, "rules: should not be empty"),
        (FORMAT_2 | {"unless": [{"and": [HIGH], "rules": None}]}, "rules: should be a list"),
        (FORMAT_2 | {"unless": [{"and": [HIGH], "field": "a"}]}, "did you mean 'fields'"),
        ({"or": [], "unles": []}, "unknown key 'unles'; did you mean 'unless'"),
        ({"model": "m"}, "needs 'or', 'scorecard' or 'unless'"),
        ({"or": [{"id": "big", "and": [HIGH | {"value": "ten"}]}]}, "'big'.*a number, got 'ten'"),
        ({"or": [{"and": []}]}, r"or\[0\].and: should not be empty"),
        ({"or": [{"id": "a", "and": [HIGH]}] * 2}, "two rules have the id 'a'"),
        ({"or": [{"and": [HIGH], "expires": "2027-01-31"}]}, "needs a time and zone"),
        ({"or": [{"and": [HIGH], "expires": "2027-02-30T00:00Z"}]}, "expires"),
        ('{"or": [{"and": [1]}], "or": []}', "'or' is written twice"),
        ('{"or": [],}', "not valid JSON.*line 1"),
        ('{"or": [], "model": "\ud800"}', "not valid JSON"),
        ('{"or": [], "about": {"a": ' + "[" * 500 + "]" * 500 + "}}", "not valid JSON"),
    ],
)
def test_a_refusal_names_its_cause(source, message):
    with pytest.raises(InvalidDocument, match=message):
        parse_document(source)


def with_conditions(count):
    return {"or": [{"and": [HIGH] * 100}] * (count // 100), "where": [HIGH] * (count % 100)}


def with_names(count):
    return {"format": 2, "unless": [{"and": [HIGH], "rules": ["a"], "fields": ["b"] * (count - 1)}]}


def with_items(count):
    sizes = count // 2, count - count // 2
    return {"or": [{"and": [{"field": "x", "operator": "in", "value": [1] * n} for n in sizes]}]}


@pytest.mark.parametrize(
    ("limit", "build", "message"),
    [
        (limits.MAX_RULES, lambda n: {"or": [{"and": [HIGH]}] * n}, "10,001 rules"),
        (limits.MAX_CONDITIONS, with_conditions, "20,001 conditions"),
        (limits.MAX_RULE_CONDITIONS, lambda n: {"or": [], "where": [HIGH] * n}, "in one rule"),
        (limits.MAX_LIST_ITEMS, with_items, "100,001 list items"),
        (limits.MAX_TOPICS, lambda n: {"or": [], "topics": ["t"] * n}, "1,001 topics"),
        (limits.MAX_EXCEPTION_NAMES, with_names, "1,001 rules and fields named"),
        (limits.MAX_BYTES, lambda n: b'{"or": []}'.ljust(n), "at most 8 MiB"),
    ],
)
def test_a_document_may_reach_each_limit_and_not_pass_it(limit, build, message):
    assert parse_document(build(limit)).model == "default"
    with pytest.raises(InvalidDocument, match=message):
        parse_document(build(limit + 1))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ('{"OR": []}', "did you mean 'or'"),
        ('{"or": [{"field": "a"}]}', "the keys here are 'id', 'and', 'expires'"),
        ('{"or": [{"and": [{"field": "a", "operator": "NOT_IN"}]}]}', "did you mean 'not in'"),
        ('{"or": [{"and": [{"field": "a", "operator": "=="}]}]}', "did you mean 'in'"),
        ('{"é": 1, "or": [True]}', "at 'True'"),
        ('{"or": [], "about": {"a": ' + "[" * 300 + "]" * 300 + "}}", "over 254 levels"),
    ],
    ids=lambda each: each[:20],
)
def test_a_slip_in_a_typed_document_is_pointed_out(typed, cause):
    with pytest.raises(InvalidDocument, match=cause):
        parse_document(typed)


def test_a_quoted_format_and_a_list_to_search_for_are_named():
    with pytest.raises(InvalidDocument, match="with no quotes"):
        parse_document({"format": "2", "or": []})
    condition = {"field": "url", "operator": "ends with", "value": [".php", ".asp"]}
    with pytest.raises(InvalidDocument, match="takes one text, not a list"):
        parse_document({"format": 2, "or": [{"and": [condition]}]})
