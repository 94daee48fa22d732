"""No one client can make a value normal by sending it."""

import random

import pyarrow as pa
import pytest

from rulecast import RuleSet
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.pipeline.training import train_model
from tests.trainer.pipeline.test_requests import request

EVENTS, ATTACKER = 8000, "198.18.4.7"
ATTACKS = {
    "a route": {"target": "/wp-login.php", "code": 404},
    "punctuation": {"target": "/books/7?sort=<script>"},
    "a value of a set": {"method": "TRACE", "code": 405},
    "an agent": {"ua": "sqlmap/1.8", "code": 403},
    "a number": {"items": 900},
    "a negative number": {"items": -1},
    "a length": {"target": "/find?text=" + "a" * 900},
}


def traffic(odd, clients=(ATTACKER,), every=30, since=0, ordinary_clients=254):
    """`odd` gives the changes to every so manieth request, which is from one of `clients`."""
    chance, events = random.Random(0), []
    for n in range(EVENTS):
        usual = {
            "peer_ip": f"203.0.113.{chance.randrange(ordinary_clients)}",
            "method": chance.choice(["GET", "POST"]),
            "items": chance.randrange(1, 30),
            "code": chance.choices([200, 403, 404, 405], [85, 5, 5, 5])[0],
        }
        if n >= since and n % every == 0:
            usual |= {"code": 200, "peer_ip": chance.choice(clients)} | odd(n)
        events.append(request(chance) | usual)
    return events


def train(events, options=None, **more):
    checked = TrainingOptions.checked({"alert_rate": 0.005} | (options or {}))
    return train_model(open_data(pa.Table.from_pylist(events)), checked, **more)


def flagged(trained, events):
    """The share of the attacker's events that are flagged, and that of the others."""
    flags = RuleSet(trained.document).flags(pa.Table.from_pylist(events))
    is_theirs = [each["peer_ip"].startswith("198.18.") for each in events]
    return flags[is_theirs].mean(), flags[[not each for each in is_theirs]].mean()


@pytest.mark.parametrize("attack", ATTACKS)
def test_a_steady_attack_from_one_client_is_not_learned(attack):
    events = traffic(lambda _: ATTACKS[attack])
    trained = train(events)
    theirs, others = flagged(trained, events)
    assert (theirs, others < 0.01) == (1, True)
    assert trained.report["lone_events"] == 267
    assert f"267 events of {ATTACKER}" in trained.summary()
    assert ATTACKER not in str(trained.report) + trained.document.to_json().decode()
    # It takes many clients, or the word of a person.
    assert flagged(train(events, ordinary_clients={ATTACKER}), events)[0] < 0.2


def test_a_scanner_does_not_cost_the_site_its_guard_on_routes():
    events = traffic(
        lambda n: {"target": f"/old/{chr(97 + n % 23)}{chr(97 + n % 19)}", "code": 404}
    )
    assert flagged(train(events), events)[0] == 1


def test_a_few_clients_together_do_no_better_even_where_the_whole_window_is_searched():
    events = traffic(lambda _: ATTACKS["punctuation"], [ATTACKER, "198.18.4.8"], every=10)
    assert flagged(train(events, {"max_rows": 2000}), events)[0] == 1


@pytest.mark.parametrize(
    "events",
    [
        lambda: traffic(lambda _: {"target": "/healthz?full=1", "ua": "kube-probe/1.31"}),
        lambda: traffic(lambda n: {"target": f"/old/{chr(97 + n % 23)}"}, since=6000, every=5),
        lambda: traffic(lambda _: ATTACKS["a number"], [f"198.18.4.{n}" for n in range(12)]),
        lambda: traffic(lambda _: ATTACKS["a number"], ordinary_clients=5),
    ],
    ids=["a monitor", "a crawler", "many clients", "a site of few clients"],
)
def test_what_is_ordinary_is_still_learned(events):
    assert train(events()).report["lone_events"] == 0


def test_a_route_that_succeeds_for_one_client_must_last():
    events = traffic(lambda _: {"target": "/shell.php"}, since=4000)
    assert flagged(train(events), events)[0] == 1
