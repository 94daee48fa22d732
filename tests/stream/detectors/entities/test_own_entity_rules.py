from rulecast_stream.config.settings import Settings
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.operator_rules import as_operator_rules, merge
from tests.support.entity_site import (
    GATEWAY,
    TODAY,
    EntityWalk,
    checks,
    login,
    own_rule,
    request,
    trained,
)

CARDS = ("cards_1h", ">", 5)
OFFICE = [{"field": "address", "operator": "in network", "value": ["192.0.2.0/24"]}]


def payments(ip, every):
    return [request(n * every, ip, "/buy", card=f"c{n}") for n in range(7)]


def run(document, events, **more):
    return EntityWalk((None, [document]), **more).run(events)


def test_a_rule_holds_with_no_training():
    browsing = [request(minute, "192.0.2.1") for minute in range(80)]
    found = run(own_rule(CARDS), payments("192.0.2.1", 11) + payments("10.0.0.1", 12) + browsing)
    assert [minute for minute, _ in found] == [55, 66]
    assert found[0][1].reason == "192.0.2.1 used 6 cards in 1 h, which matches the rule mine"


def test_an_exception_spares_a_network():
    document = own_rule(CARDS, unless=[{"and": OFFICE, "include_own": True}])
    found = run(as_operator_rules(document), payments("192.0.2.1", 10) + payments("10.0.0.1", 10))
    assert {finding.title for _, finding in found} == {"Rule mine matches 10.0.0.1"}


def test_an_exception_also_covers_the_comparison_with_peers():
    events = [login(0, ip, f"v{n}") for ip in ("192.0.2.1", "10.0.0.1") for n in range(50)]
    document = parse_document({"format": 2, "model": "entity.address", "unless": [{"and": OFFICE}]})
    assert [each.title for _, each in run(document, events)] == ["Account guessing from 10.0.0.1"]


def test_a_rule_makes_no_room_for_an_entitys_own_past():
    baseline, (limits, *_) = trained()
    document = merge(limits, own_rule(("accounts_1m", ">=", 2)))
    events = [login(TODAY, GATEWAY, user, 200) for user in "ab"]
    assert checks(EntityWalk((baseline, [document])).run(events)) == {"address/rule/mine"}


def test_a_rule_may_read_only_the_name():
    document = own_rule(("address", "in", ["10.0.0.2"]))
    found = run(document, [request(0, f"10.0.0.{n}") for n in range(5)])
    assert [finding.title for _, finding in found] == ["Rule mine matches 10.0.0.2"]


def test_a_rule_expires_by_the_time_of_the_events():
    rule = {"and": [{"field": "events_1m", "operator": ">", "value": 0}]}
    document = parse_document(
        {"or": [rule | {"expires": "2024-10-04T00:02:00Z"}]}, "entity.address"
    )
    assert len(run(document, [request(minute, "10.0.0.1") for minute in range(5)])) == 2


def test_a_scorecard_is_reported_at_its_threshold():
    rules = [
        {
            "id": name,
            "points": points,
            "and": [{"field": f"{name}_1h", "operator": ">", "value": 1}],
        }
        for name, points in (("routes", 60), ("failures", 40))
    ]
    document = parse_document({"scorecard": {"threshold": 100, "rules": rules}}, "entity.address")
    events = [request(n, "10.0.0.1", "/" + "a" * n, 404 if n > 1 else 200) for n in range(4)]
    assert [(minute, each.check) for minute, each in run(document, events)] == [
        (3, "address/rule/routes")
    ]


def test_a_rule_reads_the_values_that_are_new_to_a_declared_entity():
    settings = Settings(entities={"key": {"field": "key", "firsts": ["city"]}})
    cities = ["Oslo", "Oslo", "Rome", "Oslo", "Rome", "Lima"]
    events = [request(n, "10.0.0.1", key="k", city=city) for n, city in enumerate(cities)]
    found = run(own_rule(("new_city_1h", ">", 1), entity="key"), events, settings=settings)
    assert [minute for minute, _ in found] == [5]


def test_windows_are_as_long_with_shorter_steps():
    settings = Settings(incidents={"step": "15s"})
    events = [request(minute, "10.0.0.1") for minute in (0, 0.5, 1, 1.25)]
    found = run(own_rule(("events_1m", ">", 2)), events, settings=settings)
    assert [minute for minute, _ in found] == [1.25]
