import pytest

from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.rules.document import Condition
from rulecast_stream.rules.reasons import ConditionFormatter, format_reason
from rulecast_stream.rules.seen_values import write_filter

LATENCY = {"present": 1, "range": [10, 480], "median": 90}
METHODS = {"present": 1, "values": ["GET", "POST", "HEAD"], "shares": [0.7, 0.29, 0.008]}
COUNTRIES = {"present": 0.5, "values": list("abcdef"), "shares": [0.04] * 6, "others": 0.002}


def find(field, operator, limit, value, usual=None, **more):
    written = {"field": field, "operator": operator} | more
    condition = Condition(**written | ({} if limit is None else {"value": limit}))
    return ConditionFormatter(condition, usual, DEFAULT_SECRETS).observe(value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((">", 900, 2300, LATENCY), "is 2300 (above 900; usually 10 to 480)"),
        ((">", 20, "2300", LATENCY), "is 2300 (usually 10 to 480)"),
        ((">", 900, 2300), "is 2300 (above 900)"),
        ((">", 1, 1.23456789012), "is 1.234568 (above 1)"),
        ((">", 1, 1.00000000012), "is 1.00000000012 (above 1)"),
        (("<", 0, "-", LATENCY), 'is "-", not a number (usually 10 to 480)'),
        (("missing", None, None, {"present": 0.9993}), "is missing (present in 99.93% of events)"),
        (
            ("in", ["HEAD"], "HEAD", METHODS),
            'is "HEAD" (in 0.8% of events; usually "GET" or "POST")',
        ),
        (
            ("not in", [], "PUT", METHODS),
            'is "PUT" (never seen in training; usually "GET" or "POST")',
        ),
        (("not in", ["a"], "z", COUNTRIES), 'is "z" (in at most 0.1% of events)'),
        (("not in", ["a", 2], "z"), 'is "z" (not one of "a", 2)'),
        (("contains", "..", "a/../b\n", METHODS), 'is "a/../b\\n" (contains "..")'),
    ],
)
def test_a_finding_gives_the_value_and_what_is_usual(arguments, words):
    assert str(find("f", *arguments)) == f"f {words}"


def test_never_is_said_of_a_new_value_and_not_of_a_rare_one():
    rare = [f"rare-{n}" for n in range(300)]
    usual = METHODS | {"others": 0.001, "rare": write_filter(rare)}

    def says_never(value, usual=usual):
        return "never" in str(find("f", "not in", ["GET"], value, usual))

    assert not any(map(says_never, [*rare, "HEAD"]))
    assert sum(says_never(f"new-{n}") for n in range(300)) > 280
    assert not says_never("new-0", METHODS | {"others": 0.001})
    assert not says_never("new-0", METHODS | {"others": 0.001, "rare": "no filter"})


def test_a_filter_of_rare_values_never_looks_like_a_secret():
    filters = [write_filter([f"{n}-{k}" for k in range(n % 20)]) for n in range(3000)]
    assert list(map(DEFAULT_SECRETS.redact, filters)) == filters


@pytest.mark.parametrize(
    ("arguments", "context"),
    [
        ((">", 900, 2300), "above 900; usually 10 to 480; never above 2000 in training"),
        ((">", 900, 2000), "above 900; usually 10 to 480"),
        (("<", 5, -1), "below 5; usually 10 to 480; never below 0 in training"),
        (("missing", None, None), "never missing in training"),
    ],
)
def test_never_is_said_past_the_extremes_and_of_a_field_that_was_always_there(arguments, context):
    assert find("f", *arguments, LATENCY | {"extremes": [0, 2000]}).context == context


def test_a_length_is_given_without_its_text():
    finding = find("q", ">", 3, "private", {"lengths": [0, 2]}, of="length")
    assert str(finding) == "q has 7 characters (above 3; usually 0 to 2)"
    assert "private" not in repr(finding)


def test_a_secret_is_never_quoted():
    assert "hunter2" not in repr(find("password", "in", ["hunter2"], "hunter2"))


def test_a_secret_inside_a_value_is_masked_in_the_event_the_rule_and_what_is_usual():
    usual = {"values": ["/a?token=hunter1"], "shares": [0.9]}
    finding = find("url", "not in", ["/a?token=hunter1"], "/b?token=hunter22&n=1", usual)
    assert str(finding) == (
        'url is "/b?token=********&n=1" (never seen in training; usually "/a?token=*******")'
    )
    assert "hunter" not in repr(finding)
    assert "hunter" not in repr(find("url", "contains", "token=hunter2", "/?token=hunter2"))
    assert "4111" not in repr(find("paid_with", ">", 5, "4111111111111111"))


@pytest.mark.parametrize(
    "usual", [7, {"range": [1]}, {"range": [9, 1]}, {"values": "x", "shares": [2], "present": "a"}]
)
def test_a_malformed_about_is_passed_over(usual):
    assert str(find("f", ">", 1, 2, usual)) == "f is 2 (above 1)"
    assert str(find("f", "in", ["x"], "x", usual)) == 'f is "x"'


def test_a_reason_leads_with_the_rarest_and_drops_what_goes_without_saying():
    findings = [
        find("verb", "in", ["GET"], "GET", METHODS),
        find("wait", "<=", 300, 90, LATENCY),
        find("retry", "in", ["POST"], "POST", METHODS),
        find("ms", ">", 900, 2300, LATENCY),
        find("ms", ">", 20, 2300, LATENCY),
    ]
    assert (
        format_reason(findings)
        == 'ms is 2300 (above 900; usually 10 to 480), while retry is "POST"'
    )


def test_ordinary_values_are_unusual_together():
    findings = [find("ms", ">", 300, 400, LATENCY), find("verb", "in", ["POST"], "POST", METHODS)]
    assert format_reason(findings) == (
        'unusual together: verb is "POST" (in 29% of events), '
        "ms is 400 (above 300; usually 10 to 480)"
    )
