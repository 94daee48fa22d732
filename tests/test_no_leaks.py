"""Planted credentials go through the whole system, and all that it wrote is searched for them."""

import io
import json
import random
import re
import zipfile

import pyarrow.parquet as pq

from rulecast_stream.core.time import now_ms
from tests.support.deployment import above, until
from tests.support.watching import send_timed

CARDS = "4111111111111111", "5555555555554444"
CREDENTIAL = re.compile("|".join(["PLANTED", *(f"{each[:4]}.?{each[4:8]}" for each in CARDS)]))
ADDRESS = "@example.com"


def planted_event(rng, secret):
    """Every secret repeats, so that training would learn it."""
    card = rng.choice(CARDS)
    names = "http_authorization", "http_cookie", "http_x_api_key", "request_Authorization"
    names += "cs(Cookie)", "X-Auth-Token", "authToken", "secret_key", "private_key"
    names += "x-amz-security-token", "session_id", "new_password", "password", "tenant_seal"
    return dict.fromkeys(names, secret) | {
        "card_number": card,
        "card": int(card),
        "note": f"paid with {' '.join(re.findall('....', card))}",
        "url": f"/reset?token={secret}&lang=en",
        "upstream": f"https://app:{secret}@db.example.org/",
        "sent": f"Bearer {secret}",
        "headers": [{"name": "Authorization", "value": secret}],
        "pairs": [["Cookie", secret]],
        "header": {"name": "Cookie", "value": secret},
        "body": json.dumps({"user": "ada", "password": secret}),
        "email": rng.choice("ab") + ADDRESS,
        "shared_with": {f"u{rng.randrange(10**6)}{ADDRESS}": "read"},
        "args": f"code={secret}&lang=en",
        "authorization": {"amount": 5, "value": secret},
        "token_count": rng.randrange(10, 20),
        "author": rng.choice(["ada", "bo"]),
        "ms": rng.lognormvariate(4, 0.3),
    }


def readable(file):
    if file.suffix == ".parquet":
        return str(pq.read_table(file, partitioning=None).to_pylist())
    if file.suffix == ".npz":
        with zipfile.ZipFile(io.BytesIO(file.read_bytes())) as arrays:
            content = b"".join(map(arrays.read, arrays.namelist()))
        return content.replace(b"\0", b"").decode("latin-1")
    return file.read_bytes().decode("latin-1")


def test_nothing_that_rulecast_writes_holds_a_planted_credential(site, tmp_path_factory):
    keyed = {key: {"interval": "1s", "key": key} for key in ("session_id", "url", "email")}
    site.configure(
        secret_fields=["tenant_seal"],
        group_by="session_id",
        include_fields=["url", "headers", "card_number", "body"],
        series=keyed,
        models={"default": {"alert_rate": 0.01}},
    )
    site.create_topics()
    rng, start_ms = random.Random(0), now_ms() - 40_000
    events = [planted_event(rng, rng.choice(["PLANTED-1", "PLANTED-2"])) for _ in range(2000)]
    send_timed(site, [(n % 3, start_ms + 20 * n, event) for n, event in enumerate(events)])
    site.start("archiver")
    site.drain("archiver")
    trained = site.run("run", "trainer", "--once")
    scorer, _ = site.start("scorer").joined(), site.start("watcher").joined()
    conditions = [
        {"field": field, "operator": "present"}
        for field in ("url", "upstream", "sent", "body", "note", "card", "http_cookie", "email")
    ]
    conditions += above("ms", 5000)["or"][0]["and"]
    mine = {"or": [{"id": "mine", "and": conditions}]}
    published = site.publish(mine, "--operator")
    scorer.wait_for("with operator rules")

    slow = [planted_event(rng, secret) | {"ms": 9000} for secret in ("PLANTED-1", "PLANTED-3")]
    site.send([*events[:300], *slow])
    site.drain("archiver", "scorer")
    windows = f"{site.name}-windows"
    until(lambda: any(json.loads(each.value())["events"] for each in site.read(windows)))

    raw, reports = tmp_path_factory.mktemp("raw") / "events.jsonl", site.folder / "reports"
    raw.write_text("".join(json.dumps(each) + "\n" for each in events + slow))
    reports.mkdir()
    train = "train", raw, "--alert-rate", "1%", "--report", reports / "report.json"
    backtest = "backtest", site.write(mine), raw, "--report", reports / "page.html"
    commands = [(*train, "-o", reports / "rules.json"), backtest, ("rules", "list"), ("doctor",)]
    runs = [trained, published, *(site.run(*each, check=False) for each in commands)]

    files = [each for each in site.folder.rglob("*") if each.is_file()]
    written = {str(each.relative_to(site.folder)): readable(each) for each in files}
    written |= {str(each.args[3:5]): each.stdout + each.stderr for each in runs}
    written |= {f"metrics {n}": each.get("/metrics")[1] for n, each in enumerate(site.services)}
    for topic in site.settings.output_topics:
        written[topic] = str([(each.key(), each.value()) for each in site.read(topic)])
    assert {"reports/page.html", "reports/report.json"} <= written.keys()
    assert [name for name, text in written.items() if CREDENTIAL.search(text)] == []
    with_addresses = {name for name, text in written.items() if ADDRESS in text}
    assert {name for name in with_addresses if not name.endswith(".parquet")} == {
        site.anomalies_topic
    }

    rows = pq.read_table(site.archive, columns=["session_id", "card_number", "url", "author"])
    sessions, cards, urls, authors = (set(each.to_pylist()) for each in rows.columns)
    assert (len(sessions), len(cards), authors) == (3, 2, {"ada", "bo"})
    amounts = pq.read_table(site.archive, columns=["authorization__amount"]).column(0)
    assert set(amounts.to_pylist()) == {5}
    assert urls == {"/reset?token=*********&lang=en"}
    # The scorer and the watcher hash as the archiver does.
    anomalies = [each for each in site.anomalies() if each["kind"] == "rule"]
    assert {each["group"].rpartition("/")[2] for each in anomalies} <= sessions
    assert {each["fields"]["card_number"] for each in anomalies} <= cards
    records = (json.loads(each.value()) for each in site.read(windows))
    counted = {each["key"] for each in records if each["series"] == "session_id"}
    assert counted and counted <= sessions
    assert len(anomalies) < 20  # Rules from masked rows do not flood on the raw events.


def test_the_hash_key_is_shared_unless_the_settings_give_one(site):
    def shares_key():
        site.run("run", "trainer", "--once", check=False)
        return any(each.key().startswith(b"hash-key/") for each in site.read(site.control_topic))

    site.configure(hash_key="a key that every process has")
    site.create_topics()
    assert not shares_key()
    del site.written["hash_key"]
    site.configure()
    assert shares_key()
