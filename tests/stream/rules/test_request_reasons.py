import orjson
import pytest

from rulecast import RuleSet
from rulecast_stream.rules.seen_values import write_filter
from tests.support.conditions import condition

USUAL = {
    "uri": {
        "present": 1,
        "route": {
            "values": ["/", "/login"],
            "shares": [0.97, 0.02],
            "others": 0.001,
            "rare": write_filter(["/old"]),
        },
        "punctuation": {"values": [".", "'"], "shares": [0.3, 0.00001], "others": 0},
    },
    "agent": {"family": {"values": ["Chrome"], "shares": [1], "others": 0}},
    "seconds": {"range": [0, 9], "rules": {"r0": {"range": [0.05, 0.4], "median": 0.1}}},
}
UNKNOWN_ROUTE = condition("uri", "not in", ["/", "/login"], of="route", name="known routes")
ODD_MARKS = condition("uri", "not in", ["."], of="punctuation")
OFFICE = condition("ip", "in network", ["::/0", "10.0.0.0/8", "10.1.0.0/16"])


def check(event, *rules, prefix="r", **about):
    written = [{"id": f"{prefix}{index}", "and": rule} for index, rule in enumerate(rules)]
    document = {"format": 2, "or": written, "about": {"usual": USUAL} | about}
    return RuleSet.from_json(orjson.dumps(document)).check(event)


@pytest.mark.parametrize(
    ("tested", "value", "reason"),
    [
        (UNKNOWN_ROUTE, "/.env", 'uri is "/.env", a route never seen in training'),
        (UNKNOWN_ROUTE, "/old?a", 'uri is "/old?a", whose route is not one of 2 known routes'),
        (UNKNOWN_ROUTE | {"or_missing": True}, 7, "uri is 7, not a string"),
        (ODD_MARKS, "/a.b?q=%27", 'uri is "/a.b?q=%27", with the punctuation \''),
        (ODD_MARKS, "/?q=--", 'uri is "/?q=--", with the punctuation -- (never seen in training)'),
        (
            ODD_MARKS,
            "/?q=';",
            "uri is \"/?q=';\", with the punctuation ' ; (; never seen in training)",
        ),
        (
            ODD_MARKS,
            "/?password=a;b",
            'uri is "/?password=***", with punctuation in a part that is not shown',
        ),
        (
            condition("agent", "not in", ["Chrome"], of="family"),
            "sqlmap/1.7 (https://sqlmap.org)",
            'agent\'s family is "sqlmap" (never seen in training; usually "Chrome")',
        ),
        (OFFICE, "::ffff:10.1.2.3", 'ip is "::ffff:10.1.2.3" (in 10.1.0.0/16)'),
        (OFFICE, "2001:db8::1", 'ip is "2001:db8::1" (in ::/0)'),
        (OFFICE | {"or_missing": True}, "-", 'ip is "-", not an address'),
        (
            condition("ip", "not in network", ["10.0.0.0/8"]),
            "192.0.2.1",
            'ip is "192.0.2.1" (not in 10.0.0.0/8)',
        ),
        (
            condition("uri", "ends with", ".php", of="route", ignore_case=True),
            "/12/A.PHP?x",
            'uri is "/12/A.PHP?x", a route never seen in training',
        ),
    ],
)
def test_a_reason_says_what_was_read(tested, value, reason):
    assert check({tested["field"]: value}, [tested])["reason"] == reason


def test_a_guard_calls_a_route_rare_that_training_saw():
    anomaly = check({"uri": "/old"}, [UNKNOWN_ROUTE], prefix="guard-")
    assert anomaly["reason"] == 'uri is "/old", a route that is rare in training'


def test_a_url_that_is_odd_in_two_ways_is_quoted_once():
    assert check({"uri": "/x?q='"}, [UNKNOWN_ROUTE], [ODD_MARKS])["reason"] == (
        "uri is \"/x?q='\", a route never seen in training, with the punctuation '"
    )


def test_never_is_said_of_the_sample_alone_where_training_took_one():
    anomaly = check({"uri": "/.env"}, [UNKNOWN_ROUTE], rows=9000, sampled_rows=1000)
    assert anomaly["reason"].endswith("never seen in the training sample")


def test_a_limit_within_a_route_gives_the_usual_range_of_that_route():
    rule = [condition("uri", "in", ["/login"], of="route"), condition("seconds", ">", 1.2)]
    assert check({"uri": "/login?next=1", "seconds": 3}, rule)["reason"] == (
        "seconds is 3 (above 1.2; usually 0.05 to 0.4 on this route), "
        'while uri\'s route is "/login"'
    )


@pytest.mark.parametrize("of", ["route", "family", "punctuation"])
def test_no_part_of_a_secret_is_shown(of):
    anomaly = check({"password": "hunter;"}, [condition("password", "not in", [], of=of)])
    assert anomaly["reason"] == "password is set (a secret field, tested with 'not in')"
    assert anomaly["rules"][0]["conditions"][0]["actual"] == "(secret)"


@pytest.mark.parametrize(
    ("event", "named", "ending"),
    [
        (
            {"ip": "192.0.2.1", "uri": "/users/17?a=1"},
            {"client": "192.0.2.1", "route": "/users/{id}"},
            '; client 192.0.2.1; route "/users/{id}"',
        ),
        ({"ip": 42, "uri": 7}, {"client": "42"}, "; client 42"),
        ({"ip": "a; route\n"}, {"client": "a; route\n"}, '; client "a; route\\n"'),
        ({"uri": "/a;token=hunter"}, {"route": "/a;token=******"}, '; route "/a;token=******"'),
        ({"ip": ["192.0.2.1"]}, {}, ""),
    ],
)
def test_an_anomaly_names_its_client_and_route(event, named, ending):
    roles = {"client": "ip", "url": "uri"}
    anomaly = check({"ms": 2} | event, [condition("ms", ">", 1)], roles=roles)
    assert anomaly["reason"] == f"ms is 2 (above 1){ending}"
    assert {key: anomaly[key] for key in ("client", "route") if key in anomaly} == named


@pytest.mark.parametrize("roles", [7, {"client": ["ip"]}, {"client": "password", "url": "token"}])
def test_a_malformed_or_secret_role_names_nothing(roles):
    event = {"ms": 2, "ip": "192.0.2.1", "password": "hunter2", "token": "/hunter"}
    assert (
        check(event, [condition("ms", ">", 1)], roles=roles).keys().isdisjoint({"client", "route"})
    )
