"""A seeded web log with a few attacks, and the incidents that `detect` finds in it."""

import random

from rulecast_stream.core.time import to_iso
from rulecast_stream.datasets.source import open_data
from rulecast_trainer.detection.run import run_detection

PAGES = "/", "/search", "/basket", "/sign-in", "/help"


def web_log(start_ms, minutes, attacks=(), per_minute=20, seed=0):
    """In time order. Each attack is a first minute, a length, and how many addresses take part."""
    rng, timed = random.Random(seed), []

    def add(minute, address, account, page, status):
        event = {"ip": address, "user": account, "path": page, "status": status}
        timed.append((start_ms + minute * 60_000 + rng.randrange(60_000), event))

    for minute in range(minutes):
        for _ in range(per_minute):
            person = rng.randrange(400)
            status = 404 if rng.random() < 0.01 else 200
            add(
                minute,
                f"198.18.{person % 200}.{person // 200 + 1}",
                f"u{person}",
                rng.choice(PAGES),
                status,
            )
    for number, (first, length, addresses) in enumerate(attacks):
        for minute in range(first, first + length):
            for _ in range(40):
                address = f"198.19.{number * 80 + rng.randrange(addresses)}.9"
                add(minute, address, f"guess{rng.randrange(10**6)}", "/sign-in", 401)
    timed.sort(key=lambda each: each[0])
    return [{"time": to_iso(time_ms)} | event for time_ms, event in timed]


def learn_from(events, settings):
    return run_detection(open_data(events), settings).learned


def detected(events, settings, learned):
    found = run_detection(open_data(events), settings, fixed=learned).incidents
    return last_states(each.to_dict() for each in found)


def last_states(records):
    """By id. `examples` are left out: they name rows of a file, or offsets in a topic."""
    ordered = sorted(records, key=lambda each: each["updated"])
    return {each["id"]: each | {"examples": None} for each in ordered}
