"""Schema Registry framing, on real Kafka. The registry is a fake HTTP server."""

import io
import json
import threading
import time
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import duckdb
import fastavro
import pytest

from tests.support.deployment import above

GUID = uuid4()
AVRO = {
    "type": "record",
    "name": "Request",
    "fields": [
        {"name": "ms", "type": ["null", "long"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {
            "name": "price",
            "type": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        },
    ],
}
RESPONSES = {
    "/schemas/ids/1": {"schema": json.dumps(AVRO)},
    f"/schemas/guids/{GUID}": {"schema": json.dumps(AVRO)},
    "/schemas/ids/2": {"schema": '{"type": "object"}', "schemaType": "JSON"},
    "/schemas/ids/3": {"schema": "message Request {}", "schemaType": "PROTOBUF"},
    "/subjects": [],
}


class FakeRegistry(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.failure == "silent":
            return
        status, answer = 200, RESPONSES.get(self.path.partition("?")[0])
        if self.server.failure:
            status, answer = (
                self.server.failure,
                {"error_code": self.server.failure, "message": "?"},
            )
        elif answer is None and "guids" in self.path:  # As a registry too old to have them.
            status, answer = 404, {"error_code": 404, "message": "Not Found"}
        elif answer is None:
            status, answer = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeRegistry) as server:
        server.failure = None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        site.configure(schema_registry={"url": f"http://127.0.0.1:{server.server_port}"})
        site.environment["NO_PROXY"] = site.environment["no_proxy"] = "127.0.0.1"
        site.create_topics().publish(above("ms", 900))
        yield server
        server.shutdown()


def avro(ms):
    written = io.BytesIO()
    event = {"ms": ms, "at": datetime(2027, 1, 1, tzinfo=UTC), "price": Decimal("12.50")}
    fastavro.schemaless_writer(written, AVRO, event)
    return written.getvalue()


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def flagged(site):
    return sorted(each["rules"][0]["conditions"][0]["actual"] for each in site.anomalies())


def test_framed_events_are_scored_and_archived_like_plain_ones(site, registry):
    unreadable = {
        framed(9, avro(999)): "the registry has no schema 9",
        b"\1" * 17: "the registry has no schema 01010101-",
        framed(3, b"\0\x08\x01"): "its schema is PROTOBUF; only Avro and JSON are read",
        framed(1, b"\x02"): "it does not match its schema",
    }
    good = [framed(1, avro(901)), framed(1, avro(None)), framed(2, b'{"ms": 902}'), {"ms": 903}]
    site.send([*good, b"\1" + GUID.bytes + avro(904), *unreadable])
    site.send([avro(905)], headers={"__value_schema_id": b"\1" + GUID.bytes})
    site.start("scorer", "--from", "earliest")
    site.start("archiver")
    site.drain("scorer", "archiver")

    assert flagged(site) == [901, 902, 903, 904, 905]
    letters = {each.value(): dict(each.headers()) for each in site.read(site.dead_letter_topic)}
    assert letters.keys() == unreadable.keys()
    for raw, detail in unreadable.items():
        assert detail in letters[raw]["rulecast.detail"].decode()
    query = f"""SELECT "at", price FROM '{site.archive}/*/*/*.parquet' WHERE ms = 901"""
    assert duckdb.sql(query).fetchall() == [("2027-01-01T00:00:00Z", 12.5)]


def test_a_registry_outage_is_waited_out(site, registry):
    registry.failure = "silent"
    site.send([framed(1, avro(901)), {"ms": 902}, framed(2, b'{"ms": 903}')], partition=0)
    scorer = site.start("scorer", "--from", "earliest").wait_until("output_failures_total")
    for registry.failure in (503, 404):  # The second is a proxy's, not the registry's own.
        scorer.wait_until("output_failures_total", scorer.metric("output_failures_total") + 1)
    time.sleep(0.6)
    assert site.lag("scorer") == 3

    registry.failure = None
    site.drain("scorer")

    assert flagged(site) == [901, 902, 903]
    assert site.read(site.dead_letter_topic) == []
    assert scorer.metric("events_total") == 3
