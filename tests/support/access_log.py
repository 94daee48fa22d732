"""A small made-up access log, with a password guesser in its third hour."""

import random

from rulecast_stream.core.time import HOUR_MS, MINUTE_MS, to_iso

START_MS = 1_800_057_600_000  # A midnight.
ATTACK_MS = START_MS + 2 * HOUR_MS
ATTACKER = "203.0.113.66"
_PATHS = "/", "/news", "/news", "/basket", "/signin"


def request(time_ms, address, path="/", status=200, **more):
    return {"at": to_iso(time_ms), "ip": address, "path": path, "status": status, **more}


def ordinary(minutes=180, start_ms=START_MS, per_minute=15):
    chance = random.Random(start_ms)
    return [
        request(
            start_ms + offset_ms,
            f"198.51.{chance.randrange(40)}.{chance.randrange(1, 12)}",
            chance.choice(_PATHS),
            404 if chance.random() < 0.02 else 200,
        )
        for offset_ms in sorted(
            chance.randrange(minutes * MINUTE_MS) for _ in range(minutes * per_minute)
        )
    ]


def guessing(start_ms=ATTACK_MS, address=ATTACKER, **more):
    """600 failures in ten minutes."""
    return [request(start_ms + n * 1000, address, "/signin", 401, **more) for n in range(600)]


def in_order(*parts):
    return sorted((event for part in parts for event in part), key=lambda event: event["at"])


def attacked():
    return in_order(ordinary(), guessing())
