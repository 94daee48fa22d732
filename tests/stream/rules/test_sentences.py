import pytest

from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.sentences import describe_document, describe_rule
from tests.support.conditions import condition


def sentence(*conditions):
    return describe_rule(parse_document({"format": 2, "or": [{"and": list(conditions)}]}).rules[0])


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (condition("f", "in", [402]), "f is 402"),
        (condition("f", "not in", ["GET", True]), 'f is not one of "GET", true'),
        (condition("f", "in", []), "f is one of 0 values"),
        (condition("f", "<=", 0.5, or_missing=True), "f is at most 0.5 (or missing)"),
        (condition("f", ">", 80, of="length"), "f's length is above 80"),
        (condition("f", "missing"), "f is missing"),
        (
            condition("f", "ends with", ".php", ignore_case=True),
            'f ends with ".php" (ignoring case)',
        ),
        (
            condition("f", "not in", ["/a", "/b"], of="route", name="known routes"),
            "f's route is not one of 2 known routes",
        ),
        (condition("f", "in", ["curl"], of="family"), 'f\'s family is "curl"'),
        (
            condition("f", "not in", [".", "_", "'"], of="punctuation"),
            "f has punctuation other than . _ '",
        ),
        (condition("f", "not in", [], of="punctuation"), "f has any punctuation"),
        (
            condition("f", "in", ["<", "control"], of="punctuation"),
            "f has punctuation among < (control characters)",
        ),
        (condition("f", "in network", ["10.0.0.0/8"]), "f is in 10.0.0.0/8"),
        (
            condition("f", "not in network", ["10.0.0.0/8", "::1"]),
            "f is not in any of 10.0.0.0/8, ::1",
        ),
    ],
)
def test_each_condition_has_its_words(written, words):
    assert sentence(written) == words


def test_limits_on_one_number_name_it_once():
    conditions = condition("s", "in", [402]), condition("n", ">", 1), condition("n", "<=", 9)
    assert sentence(*conditions) == "s is 402 and n is above 1 and at most 9"


def test_a_long_list_is_cut_and_counted():
    words = sentence(condition("f", "in", [f"value-{n}" for n in range(5000)]))
    assert words.startswith('f is one of 5,000 values ("value-0", "value-1", ')
    assert len(words) < 100


def test_secrets_are_masked_and_control_characters_stay_text():
    rule = [
        condition("password", "in", ["hunter2", "hunter3"]),
        condition("password", "starts with", "hunter", of="route"),
        condition("password", "<", 8, of="length"),
        condition("a\x1b[2J\n", "contains", "?token=hunter2\u202e"),
        condition("to", "in", ["hunter@example.com"]),
        condition("paid_with", ">", 4111111111111111),
    ]
    text = describe_document(parse_document({"format": 2, "or": [{"and": rule}]}))
    assert "hunter" not in text
    assert "41111111" not in text
    assert "password's length is below 8" in text
    assert [line.isprintable() for line in text.splitlines()] == [True] * 3


def test_a_document_has_a_line_for_each_rule():
    slow, big = [condition("ms", ">", 900)], [condition("amount", ">", 400)]
    written = {
        "format": 2,
        "version": "v1",
        "topics": ["web"],
        "where": [condition("method", "not in", ["OPTIONS"])],
        "or": [
            {"id": "mine", "and": slow, "own": True, "expires": "2030-01-01T01:00:00+01:00"},
            {"id": "rare", "and": slow},
            {"id": "often", "and": big},
            {"id": "guard-a", "and": [condition("ms", ">", 9000)]},
            {"id": "guard-b", "and": [condition("ms", "<", 0)]},
        ],
        "scorecard": {"threshold": 10, "rules": [{"id": "s", "and": big, "points": 6}]},
        "unless": [{"id": "ok", "and": big, "fields": ["ms"]}],
        "about": {"rule_shares": {"rare": 1e-5, "often": 0.00042, "guard-a": 2e-5, "s": "bad"}},
    }
    assert describe_document(parse_document(written)).splitlines() == [
        "Model default, version v1",
        "Only on the topics web",
        'Only where method is not "OPTIONS"',
        "Your own rules",
        "  mine  ms is above 900 (until 2030-01-01T00:00:00Z)",
        "Rules (with the share of training events that each matches)",
        "  often  0.042%  amount is above 400",
        "  rare   0.001%  ms is above 900",
        "Scorecard, which flags a total of 10 points or more",
        "  s  +6  amount is above 400",
        "Guards (with the share of training events that each matches)",
        "  guard-b guard-a  0.002%  ms is below 0 or above 9000",
        "Exceptions",
        "  ok  amount is above 400 (for rules on 'ms')",
    ]


def test_a_constant_is_guarded_in_one_phrase():
    guards = [{"id": f"guard-{each}", "and": [condition("n", each, 0)]} for each in "><"]
    assert describe_document(parse_document({"or": guards})).endswith("  n is not 0")


def test_the_guards_of_wide_data_are_folded_but_for_routes_and_those_that_matched():
    guards = [
        {"id": f"guard-{n}{operator}", "and": [condition(f"v{n}", operator, limit)]}
        for n in range(100)
        for operator, limit in (("<", -5), (">", 5))
    ]
    guards.append({"id": "guard-r", "and": [condition("uri", "not in", ["/"], of="route")]})
    written = {"format": 2, "or": guards, "about": {"rule_shares": {"guard-77>": 0.001}}}
    lines = describe_document(parse_document(written)).splitlines()
    assert len(lines) == 14
    assert lines[2].endswith('uri\'s route is not "/"')
    assert lines[3].endswith("0.1%  v77 is below -5 or above 5")
    assert lines[-1].startswith("  and 180 more guards on 90 fields (v9, v10, ")
