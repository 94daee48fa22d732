"""Default rules on request logs: routes, punctuation, agent families and limits by route."""

import json
import random
import string
from functools import cache

import pyarrow as pa
import pytest

import rulecast
from rulecast_stream.rules.document import GUARD_PREFIX

AGENTS = [
    f"Mozilla/5.0 (X11; Linux) {name}/{version}.0"
    for name in ("Firefox", "Chrome")
    for version in range(100, 130)
]
SECONDS = {"signin": 0.1, "reports": 3, "books": 0.08, "find": 0.15, "assets": 0.003}


def request(chance, target=None, **changes):
    target = target or chance.choice(
        [
            "/signin",
            f"/reports/{chance.randrange(10**6)}/pdf",
            f"/books/{chance.randrange(10**6)}",
            f"/find?text=o%27brien+{chance.randrange(100)}&page=2",
            "/assets/main-BxKqaZcd.js",
        ]
    )
    took = SECONDS.get(target.split("?")[0].split("/")[1], 0.1) * chance.lognormvariate(0, 0.4)
    return {
        "peer_ip": f"203.0.113.{chance.randrange(1, 255)}",
        "target": target,
        "code": 200,
        "took": round(took, 4),
        "ua": chance.choice(AGENTS),
    } | changes


def traffic(count=8000, seed=0, extra=lambda chance: None, share=0.0):
    chance = random.Random(seed)
    return [
        request(chance, extra(chance) if chance.random() < share else None) for _ in range(count)
    ]


def train(events, **options):
    return rulecast.train(pa.Table.from_pylist(events), **{"alert_rate": 0.005} | options)


@cache
def default_rules():
    return train(traffic())


def is_flagged(rules, target, **changes):
    return bool(rules.check(request(random.Random(1), target, **changes)))


def known_routes(rules):
    (routes,) = (
        each.value
        for each in rules.document.conditions
        if each.of == "route" and each.operator == "not in" and "/signin" in each.value
    )
    return routes


@pytest.mark.parametrize(
    "target",
    [
        "/.git/HEAD",
        "/books/17/delete",
        "/find?text=1%27+OR+2%3D2",
        "/find?text=1' OR 2=2",
        "/find?text=%3Cb%3E",
        "/find?text=%253Cb%253E",
        "/find?text=a%0d%0aSet-Cookie",
        "/assets/../../etc/hosts",
        "/assets/%2e%2e%2fsecret",
    ],
)
def test_a_new_route_or_odd_punctuation_is_flagged(target):
    assert is_flagged(default_rules(), target)


@pytest.mark.parametrize(
    "target",
    [
        "/books/99999999",
        "/books/3f2c9a1e-77b0-4c2d-9e55-0a1b2c3d4e5f",
        "/signin?utm_source=news-letter&v=1.2",
        "/find?text=d'arcy",
        "/assets/main-QwErTyUi.js",
    ],
)
def test_new_ids_queries_and_builds_are_ordinary(target):
    assert not is_flagged(default_rules(), target)


def test_an_agent_is_known_by_its_family():
    rules = default_rules()
    assert not is_flagged(rules, "/signin", ua="Mozilla/5.0 (Macintosh) Firefox/190.0")
    assert is_flagged(rules, "/signin", ua="prober/1.7")
    assert "Mozilla/" not in rules.to_json()


def test_a_number_is_judged_within_its_route_and_only_from_above():
    rules = default_rules()
    assert is_flagged(rules, "/signin", took=3)
    assert not is_flagged(rules, "/reports/7/pdf", took=3)
    assert is_flagged(rules, "/reports/7/pdf", took=60)
    assert not is_flagged(rules, "/reports/7/pdf", took=0)


def test_the_rules_keep_to_their_budget_on_later_requests():
    later = traffic(20_000, seed=5)
    assert sum(bool(default_rules().check(event)) for event in later) < 0.01 * len(later)


def test_values_that_meet_by_chance_make_no_rule_but_those_that_go_together_do():
    def learned(attackers):
        chance, events = random.Random(3), traffic(20_000)
        for row, event in enumerate(events):
            event["code"] = chance.choices([200, 302, 401], [90, 7, 3])[0]
            event["country"] = chance.choices(["DE", "FR", "MT", "IS"], [70, 26, 2.5, 1.5])[0]
            if attackers and row % 300 == 0:
                event |= {"code": 401, "country": "IS"}
        rules = train(events, alert_rate=0.01).document.rules
        return [[each.value for each in r.conditions] for r in rules if GUARD_PREFIX not in r.id]

    assert learned(attackers=False) == []
    assert [[401], ["IS"]] in learned(attackers=True)


def test_the_roles_are_recorded():
    roles = default_rules().document.about["roles"]
    assert roles == {"client": "peer_ip", "url": "target", "agent": "ua"}


def test_a_folder_of_names_stands_for_them_and_quotes_none():
    def member(chance):
        return "/members/" + "".join(chance.choices("abcdefgh", k=6))

    rules = train(traffic(extra=member, share=0.2))
    assert [route for route in known_routes(rules) if "members" in route] == ["/members/*"]
    assert not is_flagged(rules, "/members/newcomer", took=0.1)
    assert is_flagged(rules, "/members/newcomer", took=3)
    assert is_flagged(rules, "/backup.zip")


@pytest.mark.parametrize("target", ["/.env", "/find?text=1;DROP"])
@pytest.mark.parametrize("rows", [range(500, 8000, 750), range(3000, 3060)])
def test_an_attack_in_training_is_not_learned(target, rows):
    events = traffic()
    for row in rows:
        events[row]["target"] = target
    assert is_flagged(train(events), target)


def test_punctuation_that_one_route_takes_is_odd_on_the_others():
    def search(chance):
        return "/find?text=" + chance.choice(["a(b)", "a,b", "a%3Db", "a;b"])

    rules = train(traffic(extra=search, share=0.1))
    assert not is_flagged(rules, "/find?text=(1,2)")
    assert is_flagged(rules, "/books/12?sort=(1,2)")


def test_masks_in_the_archive_do_not_flag_the_live_values():
    def masked(chance):
        return chance.choice(["/signin?token=********", "/reset/********", "/s/~0a1b2c3d4e5f"])

    rules = train(traffic(extra=masked, share=0.2))
    for target in ("/signin?token=ab/cd==", "/reset/qwertyui", "/s/8f3k2a9x"):
        assert not is_flagged(rules, target, took=0.1)


def test_a_site_whose_deploys_rename_a_script_at_the_top_is_not_flooded():
    rules = train(traffic(extra=lambda _: "/main-KQWBZXAF.js", share=0.1))
    assert not is_flagged(rules, "/main-ZZTYUIOP.js", took=0.1)


@pytest.mark.parametrize(
    "reshape",
    [
        lambda target: {"request": f"GET {target} HTTP/1.1"},
        lambda target: {"url": f"https://example.com{target}", "referer": "https://example.org/"},
        lambda target: {"url": dict(zip(("path", "query"), target.split("?"), strict=False))},
    ],
)
def test_a_url_is_found_in_its_usual_shapes(reshape):
    def reshaped(event):
        return event | reshape(event.pop("target")) | {"target": None}

    events = [reshaped(event) for event in traffic()]
    events.sort(key=lambda event: "query" not in json.dumps(event))  # Arrow reads the first row.
    first, *rest = events
    random.Random(0).shuffle(rest)
    rules = train([first, *rest])
    verdicts = [
        bool(rules.check(reshaped(request(random.Random(1), target))))
        for target in ("/books/5", "/find?text=x", "/.env", "/find?text=%3Cb%3E")
    ]
    assert verdicts == [False, False, True, True]


def test_a_model_that_is_live_in_format_1_stays_so_until_it_is_switched():
    live = train(traffic(), format=1)
    with pytest.warns(UserWarning, match="set format = 2"):
        again = train(traffic(seed=1), previous=live)
    assert (live.document.format, again.document.format) == (1, 1)
    assert not is_flagged(again, "/signin", ua="Mozilla/5.0 (X11; Linux) Firefox/190.0")
    assert train(traffic(seed=1), previous=live, format=2).document.format == 2


def test_named_operations_have_their_own_limits_in_format_1():
    events = traffic()
    for event in events:
        event["operation"] = event.pop("target").split("?")[0].split("/")[1]
        del event["ua"]
    rules = train(events)
    assert rules.document.format == 1
    assert rules.check({"operation": "signin", "took": 3, "code": 200})
    assert not rules.check({"operation": "reports", "took": 3, "code": 200})


def test_a_retrain_on_like_traffic_keeps_the_guards():
    def guard_ids(rules):
        return {rule.id for rule in rules.document.rules if rule.id.startswith(GUARD_PREFIX)}

    slid = traffic()[800:] + traffic(800, seed=2)
    before = guard_ids(default_rules())
    assert guard_ids(train(slid, previous=default_rules())) == before


def test_a_reason_gives_the_usual_range_of_the_routes_that_its_limit_came_from():
    anomaly = default_rules().check(request(random.Random(1), "/reports/17/pdf", took=90))
    low, high = (
        anomaly["reason"].split("usually ")[1].split(" on the routes where")[0].split(" to ")
    )
    assert 1 < float(low) < SECONDS["reports"] < float(high)


@pytest.mark.parametrize("sampled", [20_000, 5000])
def test_a_slow_route_with_few_events_does_not_lift_the_limit_of_the_others(sampled):
    chance = random.Random(0)
    targets = ["/signin", "/books/17"]
    events = [
        request(chance, chance.choice(targets) if row % 500 else "/reports/17/pdf")
        for row in range(20_000)
    ]
    rules = train(events, max_rows=sampled, alert_rate=0.001)
    assert is_flagged(rules, "/signin", took=3)
    slow = rules.check(request(chance, "/reports/18/pdf", took=3))
    assert not slow or "took" not in slow["reason"]


def word(chance, letters=string.ascii_lowercase, length=8):
    return "".join(chance.choices(letters, k=length))


def test_busy_users_are_not_named_and_quiet_ones_share_their_limit():
    def profile(chance):
        return f"/members/{chance.choice(['adalovelace', word(chance)])}/shelf"

    rules = train(traffic(extra=profile, share=0.2))
    assert "adalovelace" not in rules.to_json()
    assert rules.about["usual"]["target"]["route"]["unfiltered"] == ["/members/*"]
    reason = rules.check(request(random.Random(1), "/members/newcomer/shelf", took=3))["reason"]
    assert reason.startswith("took is 3") and "route never seen" not in reason


@pytest.mark.parametrize("token", ["qXwTbnRkLzaPmVcdHyGs", "qXw7bnRkLza4mVcdHyGs"])
def test_a_token_in_a_path_is_not_quoted_and_may_change(token):
    rules = train(traffic(extra=lambda _: f"/build/data/{token}/home.json", share=0.1))
    assert token not in rules.to_json()
    assert not is_flagged(rules, "/build/data/ZkfWpQmxTrbNvLcaJdHe/home.json")
    assert is_flagged(rules, "/build/secrets.json")


def test_a_route_in_camel_case_is_no_token():
    rules = train(traffic(extra=lambda _: "/rpc/getUserProfileByName", share=0.1))
    assert "/rpc/getUserProfileByName" in known_routes(rules)


def with_pages(starts, path="/{}"):
    events = traffic()
    for number, start in enumerate(starts):
        for row in range(start + number, len(events), 10):
            events[row] = request(random.Random(row), path.format(word(random.Random(number))))
    return events


@pytest.mark.parametrize("path", ["/{}", "/{}/", "/notes/{}/"])
def test_a_site_that_keeps_gaining_pages_is_not_flooded_by_the_next(path):
    assert not is_flagged(train(with_pages([0, 4500, 7000], path)), path.format("next-post"))


def test_one_launch_of_several_pages_keeps_the_guard():
    assert is_flagged(train(with_pages([5000, 5000, 5000])), "/.git/HEAD")


def test_rare_spellings_of_known_routes_do_not_cost_the_guard():
    def respelled(chance):
        return "/" + "".join(chance.choice([c, c.upper()]) for c in "signin") + "/"

    rules = train(traffic(extra=respelled, share=0.02))
    assert is_flagged(rules, "/.git/HEAD")


def test_a_query_in_its_own_field_has_stricter_punctuation_outside_the_search():
    def apart(event):
        path, _, query = event["target"].partition("?")
        return event | {"target": path, "args": query or "-"}

    def search(chance):
        return "/find?text=" + chance.choice(["a(b)", "c;d", "e!"])

    rules = train([apart(each) for each in traffic(extra=search, share=0.1)])
    assert not rules.check(apart(request(random.Random(1), "/find?text=a(b);")))
    assert rules.check(apart(request(random.Random(1), "/books/17?id=a(b);")))


def test_a_password_that_the_archive_masked_may_hold_any_mark():
    rules = train(traffic(extra=lambda _: "/legacy?user=ada&password=********", share=0.1))
    assert not is_flagged(rules, "/legacy?user=ada&password=a!b$c")
    assert is_flagged(rules, "/books/17?id=a!b$c")


def test_a_common_route_that_cannot_be_named_is_not_flagged():
    rules = train(
        traffic(extra=lambda _: "/basket;jsessionid=********", share=0.1), alert_rate=0.05
    )
    assert not is_flagged(rules, "/basket;jsessionid=********")
