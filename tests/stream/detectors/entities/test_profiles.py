import random

import numpy as np
import pytest

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.detectors.entities.kernels.profiles import MAX_VALUES
from rulecast_stream.detectors.entities.kinds import kinds_of, profile_fields
from rulecast_stream.detectors.entities.measures import WINDOWS
from rulecast_stream.detectors.entities.rows import RowEncoder
from rulecast_stream.detectors.entities.store import ProfileStore
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.text_codes import code_of
from tests.support.entity_site import ROLES, counted, login, request

SETTINGS = Settings(entities={"address": {"distinct": ["device"], "sums": ["amount"]}})
LAYOUT = Layout.of(SETTINGS, ROLES)
KIND = kinds_of(SETTINGS, LAYOUT)[0]


def profiles(events, max_tracked=1000):
    """After each step: the store, and the profile of each address that was active."""
    encoder = RowEncoder([KIND], LAYOUT)
    store = ProfileStore(encoder.plan(KIND, ["routes_1h"]), max_tracked)
    for start_ms, step in counted(events, SETTINGS).by_step():
        codes, gates = step["address"], np.zeros(len(KIND.fields))
        found = {
            code: dict(zip(KIND.fields, row, strict=True))
            for batch in store.add(codes, codes >= 0, encoder.encode(step, 0), gates)
            for code, row in zip(*batch, strict=True)
        }
        store.tidy(start_ms // 1000)
        yield store, found


def by_hand(events):
    def distinct(field, events):
        return len({each[field] for each in events} - {None})

    refused = [each for each in events if each["code"] == 401]
    return {
        "events": len(events),
        "failures": sum(each["code"] in (401, 404) for each in events),
        "refusals": len(refused),
        "routes": distinct("url", events),
        "unknown_routes": distinct("url", [each for each in events if each["code"] == 404]),
        "accounts": distinct("user", events),
        "refused_accounts": distinct("user", refused),
        "distinct_device": distinct("device", events),
        "sum_amount": round(sum(each["amount"] for each in events), 2),
    }


def test_profiles_of_occasional_clients_equal_counts_by_hand():
    chance = random.Random(0)
    minutes = sorted(
        {at + chance.choice([0, 1, 4, 5, 59, 60]) for at in [*range(0, 5000, 360)] * 2}
    )
    events = [
        request(
            minute,
            f"10.0.0.{chance.randrange(5)}",
            "/" + chance.choice("abcdefghijklmnopqrstuvwxyz"),
            chance.choice([200, 401, 404, 500]),
            user=chance.choice([None, *"abcdefgh"]),
            device=str(chance.randrange(200)),
            amount=chance.randrange(-500, 5000) / 100,
        )
        for minute in minutes
        for _ in range(chance.choice([1, 4, 150]))
    ]
    for minute, (_, found) in zip(minutes, profiles(events), strict=True):
        for ip in {each["ip"] for each in events if each["minute"] == minute}:
            for window, seconds in WINDOWS.items():
                own = [
                    e for e in events if e["ip"] == ip and 0 <= minute - e["minute"] < seconds / 60
                ]
                expected = {f"{name}_{window}": n for name, n in by_hand(own).items()}
                assert {name: found[code_of(ip)][name] for name in expected} == expected


def test_a_client_that_never_rests_is_counted_a_little_low_and_takes_little_room():
    steps = list(profiles([request(minute, "10.0.0.1") for minute in range(2000)]))
    for _, found in steps[1440:]:
        (profile,) = found.values()
        assert (profile["events_1m"], profile["events_5m"]) == (1, 5)
        assert 55 <= profile["events_1h"] <= 60
        assert 300 <= profile["events_6h"] <= 360
        assert 1260 <= profile["events_1d"] <= 1440
    assert len(steps[-1][0].to_arrays()["heads"]) < 40


def test_a_distinct_count_stops_at_its_cap_and_the_latest_values_stay():
    events = [login(n // 8000, "10.0.0.1", f"u{n}") for n in range(16_000)]
    *_, (_, found) = profiles(events)
    (profile,) = found.values()
    assert (profile["accounts_1m"], profile["accounts_1h"]) == (8000, MAX_VALUES)


def test_an_entity_is_forgotten_after_a_day_of_silence():
    events = [request(0, "10.0.0.1"), request(1400, "10.0.0.2"), request(1500, "10.0.0.2")]
    assert [len(store) for store, _ in profiles(events)] == [1, 2, 1]


def test_past_the_cap_the_heaviest_keep_their_counts():
    crowd = [request(m, f"10.{m}.{n >> 8}.{n & 255}") for m in range(20) for n in range(500)]
    guesses = [login(minute, "192.0.2.1", "a") for minute in range(20)]
    sizes, found = zip(*((len(s), f) for s, f in profiles(crowd + guesses, 100)), strict=True)
    assert max(sizes) <= 100
    assert found[-1][code_of("192.0.2.1")]["failures_1h"] == 20


def test_the_fields_of_each_model_are_listed():
    device = {"field": "device.id", "sums": ["amount"], "firsts": ["city"]}
    fields = profile_fields(Settings(entities={"device": device}))
    assert {"address", "cards_1h", "events_5m"} <= set(fields["entity.address"])
    assert {"addresses_1d", "new_countries_1h"} <= set(fields["entity.account"])
    assert {"device", "sum_amount_1h", "new_city_1d"} <= set(fields["entity.device"])


def test_a_declared_entity_needs_a_field():
    with pytest.raises(InvalidSettings, match="'device' needs a 'field'"):
        Settings.checked({"entities": {"device": {"sums": ["amount"]}}})
