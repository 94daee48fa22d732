"""Which mistakes are evident, and which rules only match nothing yet."""

import pytest

from rulecast_stream.columns.request_columns import Part
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import parse_document
from rulecast_trainer.evaluation.file_scoring import FileScorer
from rulecast_trainer.evaluation.findings import EventFindings, document_findings
from rulecast_trainer.evaluation.lookalikes import Lookalikes

EVENT = (
    '{"latency_ms": 12, "status": 200, "method": "GET", "path": "/reunion/a.php", "bytes": "-",'
    ' "client": {"ip": "198.51.100.7", "agent": "curl/8", "ip6": "2001:db8::1"}, "uid": 1,'
    ' "subnet": "10.0.0.0/8", "accept": "text/*", "query": "SELECT a", "service": "checkout",'
    ' "country": "Iceland", "address1": "x", "message": "hi", "items": [{"sku": "a"}],'
    ' "price": 4.99, "scheme": "ftp", "actor": {"login": "a"}, "org": {"login": "b"},'
    ' "peer": "198.51.100.7:80", "url": "/Users/17/cart?q=1", "release": "10.0.3"}\n'
)
ROUTE, FAMILY, MARKS = ({"of": of} for of in ("route", "family", "punctuation"))
ANY_CASE = {"ignore_case": True}


@pytest.fixture
def findings(tmp_path):
    def find(*conditions, notes=False, about=None, own=False):
        """A condition is a field, an operator, a value and other keys."""
        keys = "field", "operator", "value"
        written = [dict(zip(keys, c, strict=False), **dict(*c[3:])) for c in conditions]
        rule = {"and": written, "own": own}
        document = parse_document({"format": 2, "or": [rule], "about": about or {}})
        (tmp_path / "e.jsonl").write_text(EVENT)
        scoring = FileScorer(document, open_data(tmp_path / "e.jsonl"))
        list(scoring.batches())
        stats = scoring.schema_check.stats
        of_events = EventFindings(document, stats, DEFAULT_SECRETS)
        found = [
            *of_events.on_fields(stats.absent, scoring.source.head().fields),
            *of_events.on_values(),
            *document_findings(document, now_ms(), DEFAULT_SECRETS),
        ]
        return " ".join(each.message for each in found if each.is_evident != notes)

    return find


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("latancy_ms", "latency_ms"),
        ("LatencyMs", "latency_ms"),
        ("latency", "latency_ms"),
        ("stauts", "status"),
        ("pth", "path"),
        ("agent", "client.agent"),
        ("client_ip", "client.ip"),
        ("$.client.ip", "client.ip"),
        ("request.client.ip", "client.ip"),
        ("user.agent", "client.agent"),
        ("http.status", "status"),
        ("http_status", "status"),
        ("status_code", "status"),
        ("latancyms", "latency_ms"),
        ("items[0].sku", "items"),
        ("items.0.sku", "items"),
    ],
)
def test_a_field_near_a_real_one_is_a_mistake(findings, written, meant):
    assert repr(meant) in findings((written, "present"))


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (("client.ip", "in", ["192.0.2.1", "203.0.113.0/24"]), "network' and [\"203.0.113.0/24"),
        (("peer", "in", ["203.0.113.0/24"]), "use 'starts with' and a leading part"),
        (("client.ip", "in", ["10.1."]), '["10.1.0.0/16"]'),
        (("peer", "in network", ["10.0.0.0/8"]), "never an IP address"),
        (("status", "in", ["/a"], ROUTE), "never a string"),
        (("status", "in", ["'"], MARKS), "never a string"),
        (("url", "in", ["/", "/users/17"], ROUTE), "write '/users/{id}'"),
        (("url", "not in", ["/search?q=1"], ROUTE), "write '/search'"),
        (("url", "in", ["GET https://a.example/b/7/*"], ROUTE), "write '/b/{id}/*'"),
        (("url", "starts with", "/users/17", ROUTE), "write '/users/{id}'"),
        (("url", "contains", "?q=", ROUTE), "can match no route"),
        (("url", "in", ["/users/:id"], ROUTE), "path template"),
        (("url", "in", ["/users/{userId}"], ROUTE), "an id is {id}"),
        (("url", "in", ["/users/*/cart"], ROUTE), "the only wildcard is a last /*"),
        (("url", "in", ["/admin*"], ROUTE), "the only wildcard is a last /*"),
        (("url", "in", ["admin"], ROUTE), "start it with /"),
        (("url", "starts with", "admin", ROUTE), "start it with /"),
        (("url", "starts with", "/users/:id", ROUTE), "path template"),
        (("url", "ends with", "/{user}/cart", ROUTE), "path template"),
        (("url", "in", ["/users/[id]"], ROUTE), "path template"),
        (("url", "ends with", ".php$", ROUTE), "regular expression"),
        (("url", "in", ["/Users/{id}/cart/"], ROUTE), "has '/Users/{id}/cart' where"),
        (("url", "contains", "?debug", ROUTE), "two digits; leave out 'of'"),
        (("url", "contains", "%2e%2e", ROUTE), "two digits; leave out 'of'"),
        (("url", "in", ["/users/{id}/cart"], ROUTE), "route of 'url' has '/Users/{id}/cart' where"),
        (("url", "in", ["/Users/{id}/crat"], ROUTE), "where the rules say"),
        (("client.agent", "in", ["curl/8"], FAMILY), "write 'curl'"),
        (("client.agent", "in", ["Curl"], FAMILY), '"ignore_case": true'),
        (("path", "ends with", ".PHP"), '"ignore_case": true'),
        (("path", "ends with", "*.php"), "leave out the wildcard"),
        (("service", "in", ["CHEKOUT"], ANY_CASE), "has 'checkout' where"),
        (("path", "in", ["/admin/*"]), 'add "of": "route"'),
        (("client.ip", "not in", ["203.0.113.9/32"]), '["203.0.113.9/32"]'),
        (("client.ip", "starts with", "10.0.0.0/12"), "is a network"),
        (("client.ip6", "in", ["2001:db8::/32"]), "is a network"),
        (("client.ip", "in", ["10.0.0.1-10.0.0.9"]), "range of addresses"),
        (("client.ip", "in", ["203.0.113.x"]), "range of addresses"),
        (("client.ip", "in", ["203.0.113.*"]), "is a wildcard"),
        (("path", "in", ["/admin/*"]), "is a wildcard"),
        (("path", "in", ["/users/{id}"]), "path template"),
        (("path", "starts with", "^/admin"), "regular expression"),
        (("path", "contains", r"\.php$"), "regular expression"),
        (("client.agent", "contains", "sqlmap|nikto"), "several texts"),
        (("client.ip", "in", ["203.0.113/24"]), "is a network"),
        (("client.ip", "in", ["192.0.2.1,192.0.2.2"]), "several values"),
        (("peer_ip", "in", [" 203.0.113.0/24"]), "is a network"),
        (("price", "in", ["4.99"]), "never text"),
        (("path", "contains", "*.php"), "is a wildcard"),
        (("client.agent", "in", ["curl*"]), "is a wildcard"),
        (("status", "in", ["5xx"]), "range of numbers"),
        (("status", "in", ["500-599"]), "range of numbers"),
        (("method", "in", ["GET, POST"]), "several values"),
        (("method", ">", 5), "never a number"),
        (("client", "in", ["a"]), "never text"),
        (("method", "in", ["get"]), "has 'GET' where the rules say 'get'"),
        (("client.agent", "contains", "Curl"), "has 'curl/8' where the rules say 'Curl'"),
        (("service", "in", ["chekout"]), "has 'checkout' where"),
    ],
)
def test_a_value_that_cannot_match_as_meant_is_a_mistake(findings, condition, words):
    assert words in findings(condition)


@pytest.mark.parametrize(
    "condition",
    [
        ("coupon", "present"),
        ("gid", ">", 0),
        ("address2", "present"),
        ("error.message", "present"),
        ("client.id", "present"),
        ("client.ip", "in", ["203.0.113.7"]),
        ("subnet", "in", ["203.0.113.0/24"]),
        ("accept", "in", ["image/*"]),
        ("query", "contains", "SELECT *"),
        ("path", "contains", "UNION"),
        ("path", "contains", "/**/"),
        ("path", "contains", "%2e%2e"),
        ("path", "in", ["*"]),
        ("method", "in", ["PUT", "GET", "get"]),
        ("country", "in", ["Ireland"]),
        ("bytes", ">", 5),
        ("price", "in", [0, 1]),
        ("scheme", "in", ["sftp"]),
        ("reviewer.login", "present"),
        ("path", "contains", "*)(uid=*"),
        ("path", "contains", "..\\..\\"),
    ],
)
def test_a_rule_that_only_matches_nothing_yet_is_no_mistake(findings, condition):
    assert findings(condition) == ""


def test_conditions_that_exclude_each_other_are_a_mistake(findings):
    assert "cannot all hold" in findings(("status", ">", 499), ("status", "<", 200))
    assert "cannot all hold" in findings(("method", "in", ["GET"]), ("method", "in", ["PUT"]))
    assert "cannot all hold" in findings(*(("path", "starts with", each) for each in ("/a", "/b")))
    assert findings(*(("path", "starts with", each) for each in ("/ab", "/a"))) == ""
    assert findings(("status", ">=", 500), ("status", "<=", 500)) == ""


@pytest.mark.parametrize(
    "condition",
    [
        ("client.ip", "in network", ["10.0.0.0/8"]),
        ("client.ip6", "not in network", ["10.0.0.0/8"]),
        ("url", "in", ["/admin/*", "/*", "*", "/Users/{id}/cart/*", "/a/{id}.css", "/v1"], ROUTE),
        ("url", "in", ["/users/{ID}/cart"], ROUTE | ANY_CASE),
        ("url", "starts with", "/v1", ROUTE),
        ("url", "ends with", "4", ROUTE),
        ("url", "contains", "http://", ROUTE),
        ("url", "contains", "", ROUTE),
        ("url", "contains", "/<script", ROUTE),
        ("url", "starts with", "/a/{id}/", ROUTE),
        ("url", "in", ["/Users/{id}/cart", "/Users/{id}/cart/"], ROUTE),
        ("url", "not in", [".", "*", "|", ","], MARKS),
        ("client.agent", "in", ["curl", "-", "python-requests", "Mozilla"], FAMILY),
        ("client.agent", "contains", "-", FAMILY),
        ("client.agent", "contains", "CURL", ANY_CASE),
        ("method", "in", ["get"], ANY_CASE),
        ("path", "ends with", "/A"),
        ("release", "starts with", "10.0."),
        ("peer", "starts with", "10.0."),
    ],
)
def test_a_sound_request_condition_gets_not_even_a_note(findings, condition):
    assert findings(condition) == findings(condition, notes=True) == ""


@pytest.mark.parametrize("prefix", ["10.1.", "10.1"])
def test_the_start_of_an_address_gets_a_note_that_names_its_network(findings, prefix):
    condition = "client.ip", "starts with", prefix
    assert findings(condition) == ""
    assert """use 'in network' and ["10.1.0.0/16"]""" in findings(condition, notes=True)


def test_a_learned_route_is_no_pattern(findings):
    about = {"usual": {"url": {"present": 1}}}
    assert findings(("url", "not in", ["/a/:b", "/a*", "a"], ROUTE), about=about) == ""


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        (("url", "in", ["/users/:id"], ROUTE), "path template"),
        (("service", "in", ["chekout"]), "has 'checkout' where"),
    ],
)
def test_an_own_rule_is_checked_beside_learned_ones(findings, condition, words):
    about = {"usual": {condition[0]: {"present": 1}}}
    assert words in findings(condition, about=about, own=True)


def test_every_network_of_a_rule_must_hold_the_address(findings):
    blocks = "10.0.0.0/8", "10.1.0.0/16", "10.2.0.0/16"
    assert "cannot all hold" in findings(*(("x", "in network", [each]) for each in blocks))


def test_an_impossible_item_that_is_a_secret_is_not_quoted(findings):
    message = findings(("url", "in", ["/a?password=hunter2"], ROUTE))
    assert "can match no route" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("first", "second", "can_hold"),
    [
        (("in", ["/a"], ROUTE), ("in", ["/b"], ROUTE), False),
        (("in", ["/a/*"], ROUTE), ("in", ["/a/b"], ROUTE), True),
        (("in", ["/a/*"], ROUTE), ("in", ["/b/*", "/a"], ROUTE), False),
        (("in", ["/a/*", "/a/b"], ROUTE), ("in", ["/a/c/*"], ROUTE), True),
        (("in", ["/a/*"]), ("in", ["/a/b"]), False),
        (("in", ["/a"], ROUTE), ("in", ["/a?b"]), True),
        (("in", ["'"], MARKS), ("in", ["--"], MARKS), True),
        (("in", ["a"], ANY_CASE), ("in", ["A"], ANY_CASE), True),
        (("starts with", "/a", ROUTE), ("starts with", "GET"), True),
        (("ends with", ".php"), ("ends with", ".asp"), False),
        (("ends with", ".php"), ("ends with", "a.php"), True),
        (("in network", ["10.0.0.0/8"]), ("in network", ["11.0.0.0/8"]), False),
        (("in network", ["10.0.0.0/8"]), ("in network", ["10.1.0.0/16"]), True),
    ],
)
def test_request_conditions_that_exclude_each_other(findings, first, second, can_hold):
    assert ("cannot all hold" not in findings(("x", *first), ("x", *second))) == can_hold


def test_a_nul_in_a_value_neither_starts_a_text_nor_shifts_the_example():
    condition = {"field": "x", "operator": "starts with", "value": "/admin"}
    lookalikes = Lookalikes(parse_document({"or": [{"and": [condition]}]}))
    lookalikes.check(Part("x"), ["/a\0/admin", "/Admin/x", "/b"])
    assert lookalikes.near[Part("x")] == {"/admin": "/Admin/x"}
