import csv
import random
from collections import Counter
from ipaddress import IPv4Address, IPv6Address, ip_network

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.masking import mask_columns
from rulecast_stream.columns.orjson_parser import parse_rows
from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.roles import Roles
from rulecast_stream.datasets.source import open_data
from rulecast_stream.rules.document import parse_document
from rulecast_stream.windows import text_encoder
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.dimensions import ABSENT, BUCKET_EDGES, NUMBER_DIMENSIONS, Layout
from rulecast_stream.windows.text_codes import code_of

SECRETS = Secrets()
PROXIES = ("10.0.0.0/8", "fd00::/8")
CARD = "4111111111111111"


def scan(events, fields):
    return Scanner(fields).scan([orjson.dumps(event) for event in events]).columns


def shown(activity):
    """Each row's values by dimension, in the order of the examples."""

    def value(name, code):
        if code == ABSENT or name in NUMBER_DIMENSIONS:
            return None if code == ABSENT else code
        text = activity.texts.get(code)
        assert code_of(text) == code
        return text

    rows = activity.take(activity.examples[:, 2].argsort())
    return {name: [value(name, c) for c in codes.tolist()] for name, codes in rows.codes.items()}


def read(events, documents=(), *, secrets=SECRETS, archived=False, proxies=(), **roles):
    """Each event has a step of its own, and so a row."""
    counter = ActivityCounter(Layout(Roles(**roles), 1, proxies), documents, secrets)
    columns = scan(events, counter.fields)
    if archived:
        mask_columns(columns, secrets)
    counter.add(columns, np.arange(len(events)))
    return shown(counter.drain())


def read_one(role, values, field="value", **options):
    return read([{field: value} for value in values], **{role: field}, **options)


def marks_in(bits):
    return None if bits is None else [mark for bit, mark in enumerate(MARKS) if bits >> bit & 1]


def test_totals_are_those_of_a_plain_count(monkeypatch):
    monkeypatch.setattr(text_encoder, "_MAX_VALUES", 20)
    chance = random.Random(0)
    events = [
        {"user": f"u{chance.randrange(50)}", "shop": chance.randrange(2), "paid": row / 100}
        for row in range(3000)
    ]
    layout = Layout(Roles(account="user"), 1000, text_fields=("shop",), sum_fields=("paid",))
    counter, parts = ActivityCounter(layout), []
    for first in range(0, 3000, 100):
        rows = np.arange(first, first + 100)
        columns = scan(events[first : first + 100], counter.fields)
        counter.add(columns, rows - 5, rows % 7 > 0, rows, "payments", 3)
        parts += [counter.drain()] if first % 700 == 0 else []
    activity = Activity.concatenate([*parts, counter.drain()]).merged()

    expected = {}
    for row, event in enumerate(events):
        if row >= 5 and row % 7:
            key = (row - 5) // 1000 * 1000, event["user"], str(event["shop"])
            expected.setdefault(key, []).append(row)
    rows = activity.take(activity.examples[:, 2].argsort())
    values = shown(rows)
    keys = zip(rows.starts_ms, values["account"], values["field:shop"], strict=True)
    assert list(keys) == list(expected)
    assert rows.events.tolist() == [len(each) for each in expected.values()]
    assert rows.sums["paid"].tolist() == [sum(each) / 100 for each in expected.values()]
    assert rows.examples.tolist() == [[code_of("payments"), 3, e[0]] for e in expected.values()]
    assert rows.texts.get(code_of("payments")) == "payments"
    assert len(counter.drain()) == 0


def test_addresses_lose_their_port_and_names_have_no_network():
    cases = {
        "203.0.113.9": ("203.0.113.9", "203.0.113.0/24"),
        "203.0.113.9:51234": ("203.0.113.9", "203.0.113.0/24"),
        "172.016.000.007": ("172.016.000.007", "172.16.0.0/24"),
        "::ffff:203.0.113.9": ("::ffff:203.0.113.9", "203.0.113.0/24"),
        "[2001:db8:0:1::7]:443": ("2001:db8:0:1::7", "2001:db8::/48"),
        "fe80::1%eth0": ("fe80::1%eth0", "fe80::/48"),
        "::1": ("::1", "::/48"),
        "crawler.example.com:80": ("crawler.example.com", None),
        "00:1b:44:11:3a:17": ("00:1b:44:11:3a:17", None),
        "203.0.113.256": ("203.0.113.256", None),
        3405803785: ("3405803785", None),
        **dict.fromkeys(["-", "", None], (None, None)),
    }
    found = read_one("client", cases)
    assert list(zip(found["address"], found["network"], strict=True)) == list(cases.values())
    assert [text for text, port in zip(cases, found["port"], strict=True) if port] == [
        "203.0.113.9:51234",
        "[2001:db8:0:1::7]:443",
        "crawler.example.com:80",
    ]


def test_networks_are_written_as_python_writes_them():
    chance = random.Random(0)
    groups = [
        [chance.getrandbits(chance.choice([0, 4, 9, 16])) for _ in "abcd"] for _ in range(300)
    ]
    addresses = [IPv6Address("{:x}:{:x}:{:x}:{:x}::1".format(*each)) for each in groups]
    addresses += [IPv4Address(chance.getrandbits(32)) for _ in range(300)]
    expected = [ip_network((each, 24 if each.version == 4 else 48), False) for each in addresses]
    assert read_one("client", map(str, addresses))["network"] == list(map(str, expected))


@pytest.mark.parametrize(
    ("peer", "header", "client"),
    [
        ("10.0.0.1", "203.0.113.9", "203.0.113.9"),
        ("10.0.0.1:80", "192.0.2.1, 203.0.113.9:7, 10.1.1.1,fd00::2", "203.0.113.9"),
        ("198.51.100.4", "192.0.2.1", "198.51.100.4"),
        ("10.0.0.1", "192.0.2.1, unknown", None),
        ("10.0.0.1", "192.0.2.1,", None),
        ("10.0.0.1", "10.0.0.2", None),
        ("10.0.0.1", "-", None),
        ("10.0.0.1", None, None),
        (None, "192.0.2.1", None),
        ("10.0.0.1", 'for=192.0.2.1, proto=https;For="[2001:db8::7]:4711";by=x', "2001:db8::7"),
        ("10.0.0.1", 'for="192.0.2.1, for=203.0.113.9', "203.0.113.9"),
        ("10.0.0.1", 'for=203.0.113.9;host="a,for=192.0.2.1;b"', "203.0.113.9"),
        ("10.0.0.1", r'for=203.0.113.9;host="a\";for=192.0.2.1;b=\""', "203.0.113.9"),
        ("10.0.0.1", "for=192.0.2.1, for=_hidden", None),
    ],
)
def test_a_client_cannot_choose_its_forwarded_address(peer, header, client):
    events, roles = [{"peer": peer, "via": header}], {"client": "peer", "forwarded": "via"}
    found = read(events, proxies=PROXIES, **roles)
    assert found["address"] == [client]
    assert found["forwarded"] == [header if client not in (None, peer) else None]
    assert read(events, **roles)["address"] == [peer and peer.removesuffix(":80")]


def test_no_text_crashes_the_address_reader():
    chance = random.Random(0)
    pieces = [*'[]:,;"\\% .0', "for=", "10.0.0.1", "::", "ffff", "é", "255"]
    texts = ["".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(3000)]
    events = [
        {"peer": text if row % 2 else "10.0.0.1", "via": text} for row, text in enumerate(texts)
    ]
    found = read(events, proxies=PROXIES, client="peer", forwarded="via")
    assert all((client or "") in text for client, text in zip(found["address"], texts, strict=True))


def test_routes_and_marks_of_a_url_and_its_query():
    events = [
        {"url": "/items/4711?q=a'b", "args": "-"},
        {"url": "GET /search HTTP/1.1", "args": "q=%3Cb"},
        {"url": "/~ann/" + "x" * 300},
        {"url": "-"},
        {"url": ""},
    ]
    found = read(events, url="url", query="args")
    assert found["route"] == ["/items/{id}", "/search", "/~ann/" + "x" * 193 + "…", None, None]
    assert list(map(marks_in, found["marks"])) == [["'"], ["<"], ["~"], None, None]


def test_statuses_and_buckets_may_be_strings():
    found = read_one("status", [200, "404", "503", "-", 1e30])
    assert (found["status"], found["failed"]) == ([200, 404, 503, None, None], [0, 1, 0, 0, 0])
    *buckets, absent = read_one("latency", [0.25, "0.25", "-"])["latency"]
    assert (BUCKET_EDGES[buckets].tolist(), absent) == ([0.2, 0.2], None)


@pytest.mark.parametrize(
    ("field", "failures", "others"),
    [
        ("result", ["FAILURE", "AccessDenied", "wrong_password", "not ok", False], ["ok", 0, "-"]),
        ("success", [False, "False", 0, "no"], [True, 1, "yes", None]),
        ("has_error", [True, 1, "yes"], [False, 0, "false"]),
        ("errorCode", ["NoSuchKey", "E1234", 7], ["", "none", "NO_ERROR", "OK", 0]),
    ],
)
def test_outcomes_that_name_a_failure(field, failures, others):
    found = read_one("outcome", failures + others, field)
    assert found["failed"] == [1] * len(failures) + [0] * len(others)


def test_the_leading_rule():
    def rule(name, least, **more):
        return {"id": name, "and": [{"field": "n", "operator": ">=", "value": least}], **more}

    learned = {
        "model": "auto",
        "where": [{"field": "n", "operator": "<", "value": 7}],
        "or": [rule("high", 3), rule("mine", 4, own=True)],
        "scorecard": {"threshold": 3, "rules": [rule("a", 0, points=1), rule("b", 1, points=2)]},
        "unless": [rule("known", 6, include_own=True)],
        "about": {"expected_alert_rate": 0.001},
    }
    written = {"model": "site", "or": [rule("two", 2)], "unless": [rule("x", 3)]}
    documents = [parse_document({"format": 2, **each}) for each in (learned, written)]
    expected = [None, "auto/b", "site/two", "auto/high", "auto/mine", "auto/mine", None, None]
    for ordered in (documents, documents[::-1]):
        assert read([{"n": n} for n in range(8)], ordered)["rule"] == expected


def test_secrets_are_hidden_alike_live_and_in_the_archive():
    token, email = "Zk3jQ9x-Lm2Pw8R_t5Yv1Bn7", "Ann.Lee@example.com"
    events = [
        {"url": f"/reset/{token}", "user": email, "card": CARD, "session_id": token},
        {"url": f"/pay/{CARD}?api_key={token}&q=<", "user": email.lower(), "card": int(CARD)},
        {"url": f"/users/{email}", "user": f"Ann <{email}>", "card": "4111 1111 1111 1111"},
        {"url": f"/a;jsessionid={token}", "user": CARD, "card": "c-17", "ua": f"ghp_{'aZ' * 18}"},
    ]
    roles = {"url": "url", "account": "user", "card": "card", "target": "session_id", "agent": "ua"}
    live = read(events, **roles)
    assert live == read(events, archived=True, **roles)
    assert live["route"] == ["/reset/{id}", "/pay/{id}", "/users/{email}", "/a;jsessionid={id}"]
    assert marks_in(live["marks"][1]) == ["<", "_"]
    assert live["account"][:2] == [SECRETS.redact(email)] * 2
    assert live["card"] == [*[SECRETS.keyed_hash(CARD)] * 3, SECRETS.keyed_hash("c-17")]
    assert not [each for each in (token, "example.com", CARD, "aZaZ") if each in str(live)]


def test_fields_that_the_user_made_secret():
    secrets = Secrets(dropped=["user"], hashed=["ip"], exempt=["owner"])
    events = [{"ip": "203.0.113.9", "user": "ann", "owner": "ann@example.com"}]
    roles = {"secrets": secrets, "client": "ip", "account": "user", "target": "owner"}
    assert (
        read(events, **roles)
        == read(events, archived=True, **roles)
        == {
            "address": [secrets.keyed_hash("203.0.113.9")],
            "network": [None],
            "port": [None],
            "account": [None],
            "target": ["ann@example.com"],
        }
    )


def test_a_new_hash_key_is_used_at_once():
    secrets = Secrets()
    counter = ActivityCounter(Layout(Roles(card="card")), secrets=secrets)
    for key in (b"first", b"second"):
        secrets.keyed_hash.use_key(key)
        counter.add(scan([{"card": CARD}], ["card"]), np.zeros(1, np.int64))
        assert shown(counter.drain())["card"] == [secrets.keyed_hash(CARD)]


def test_text_that_is_not_utf8_can_be_stored():
    counter = ActivityCounter(Layout(Roles(account="user", url="user")))
    columns = Columns.from_events([{"user": "a\ud800?token=Zk3jQ9xLm2"}], ["user"])
    counter.add(columns, np.zeros(1, np.int64), source="f\udcff")
    assert shown(Activity.from_bytes(counter.drain().to_bytes()))["route"][0].startswith("a\ufffd")


def test_numeric_accounts_have_one_code_in_every_format(tmp_path):
    accounts = [7, 42, None, 2**53 - 1, 1234567890123456789, 1234567890123456790]
    events = [{"user": each, "n": 1} for each in accounts]
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    pq.write_table(pa.Table.from_pylist(events), tmp_path / "a.parquet")
    with (tmp_path / "a.csv").open("w") as file:
        csv.writer(file).writerows([["user", "n"], *(event.values() for event in events)])
    found = Counter()
    for file in tmp_path.iterdir():
        counter = ActivityCounter(Layout(Roles(account="user"), 1))
        columns = Columns.concatenate([b.columns for b in open_data(file).batches(counter.fields)])
        counter.add(columns, np.arange(6))
        found[tuple(shown(counter.drain())["account"])] += 1
    assert found == {
        ("7", "42", None, str(2**53 - 1), "1234567890123456789", "1234567890123456790"): 3
    }


def test_numbers_keep_their_digits_where_orjson_or_python_read_them():
    events = [{"user": each} for each in (2**63 + 1, -(2**60) - 1, 9.99, 1e300)]
    parsed = Columns(["user"], 4)
    parse_rows(parsed, range(4), lambda row: orjson.dumps(events[row]))
    for columns in (parsed, Columns.from_events(events, ["user"]), scan(events, ["user"])):
        counter = ActivityCounter(Layout(Roles(account="user")))
        counter.add(columns, np.arange(4))
        assert shown(counter.drain())["account"] == [str(event["user"]) for event in events]


def test_no_row_mixes_partitions_or_sources_even_past_the_cap():
    counter = ActivityCounter(Layout(Roles(account="user")), max_rows=100)
    columns = scan([{"user": row // 3} for row in range(900)], ["user"])
    for source in ("a", "b"):
        counter.add(columns, np.zeros(900, np.int64), source=source, partition=np.arange(900) % 3)
    activity, totals = counter.drain(), Counter()
    for (source, partition, _), events in zip(activity.examples, activity.events, strict=True):
        totals[activity.texts.get(source), partition] += events
    assert totals == {(source, partition): 300 for source in "ab" for partition in range(3)}
    assert list(activity.codes) == ["account"]
