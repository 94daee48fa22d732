"""The scorer benchmark's access log at a chosen rate, with many visitors and one attack."""

import random
from collections.abc import Iterator

import orjson

from benchmarks.scorer.access_log import request_events
from rulecast_stream.core.time import MINUTE_MS, to_iso

FIELDS = {
    "client": "client_ip",
    "account": "account",
    "url": "url",
    "status": "status",
    "latency": "seconds",
    "size": "bytes",
    "country": "country",
    "agent": "user_agent",
    "card": "card",
}

PACE = 8
_MINUTES_A_VISIT = 4
_SIGNED_IN_SHARE = 0.4
_ATTACKERS, _ATTACK_SHARE = 200, 0.01


def visits(first_ms: int, minutes: int, per_second: int, pace: int = PACE) -> Iterator[bytes]:
    """A visitor sends `pace` requests a minute. In the last minute, a botnet guesses passwords."""
    chance = random.Random(0)
    requests = [orjson.loads(each) for each in request_events()[:50_000]]

    def visitor() -> dict:
        address = "{}.{}.{}.{}".format(chance.randrange(11, 100), *chance.randbytes(3))
        like = chance.choice(requests)
        who = {"client_ip": address, "country": like["country"], "user_agent": like["user_agent"]}
        is_signed_in = chance.random() < _SIGNED_IN_SHARE
        return who | ({"account": f"u{chance.getrandbits(30)}"} if is_signed_in else {})

    per_minute = 60 * per_second
    present = [visitor() for _ in range(per_minute // pace + 1)]
    attackers = [visitor() for _ in range(_ATTACKERS)]
    for number in range(minutes * per_minute):
        seat = chance.randrange(len(present))
        if chance.random() * pace * _MINUTES_A_VISIT < 1:
            present[seat] = visitor()
        event = chance.choice(requests) | present[seat]
        if number >= (minutes - 1) * per_minute and chance.random() < _ATTACK_SHARE:
            guess = {"account": f"u{chance.getrandbits(30)}", "url": "/api/v2/sessions"}
            event |= chance.choice(attackers) | guess | {"method": "POST", "status": 401}
        elif "payments" in event["url"] and "account" in event:
            event["card"] = f"c-{event['account']}"
        event["time"] = to_iso(first_ms + number * MINUTE_MS // per_minute)
        yield orjson.dumps(event)
