"""Documents and texts that show any difference in how a target reads a request."""

import ipaddress
from random import Random

from rulecast_stream.columns.request_parts import MARKS, family_of, route_of
from rulecast_stream.rules.document import parse_document
from tests.support import request_cases

# A target that backtracks or recurses on these does not finish, or overflows its stack.
LONG_TEXTS = [
    start + part * (200_000 // len(part)) + end
    for start, part, end in [
        ("", "A", "1"),
        ("", "/1", ""),
        ("/%", "25", "27"),
        ("?", "a=&", "="),
        ("a", "-", ""),
        ("", "like (", ""),
        ("compatible;", " ", "bot"),
        ("", "1:", "1"),
    ]
]
# What a library's lower(), $, \d or address parser would read in its own way.
TRAPS = ["/\u212a", "/k", "/İ", "/٣٣", "/1\n", "/a HTTP/1.1\n", "/a HTTP/1.1?", "/%2525"]
TRAPS += ["/-%252d", "/%٣٣", "/%+1", "1.2.3.4\n", "::1\n", "01.2.3.4", "1.2.3", "::00001", "::1%a"]
TRAPS += ["localhost", "1:2:3:4:5:6:7::", "::1:2:3:4:5:6:7:8", "::FFFF:102:304", "::1.2.3.4"]


def random_texts(count):
    random = Random(5)
    return [request_cases.random_text(random) for _ in range(count)] + TRAPS


def exact_conditions(texts):
    """Every text's reading is in one of two lists, so a wrong one changes a verdict."""
    texts = [text for text in texts if len(text) < 1000]
    readings = [
        ({"operator": "in", "of": "route"}, [r for r in map(route_of, texts) if r[-2:] != "/*"]),
        ({"operator": "in", "of": "family"}, map(family_of, texts)),
        ({"operator": "in", "ignore_case": True}, map(str.upper, texts)),
        ({"operator": "in network"}, filter(request_cases.ip_of, texts)),
    ]
    conditions = [{"operator": "not in network", "value": []}]
    for condition, found in readings:
        items = sorted(set(found))
        conditions += [condition | {"value": items[half::2]} for half in (0, 1)]
    conditions += [{"of": "punctuation", "operator": "in", "value": [mark]} for mark in MARKS]
    return [{"field": "x"} | each for each in conditions]


def random_conditions(texts, count):
    random = Random(6)
    return [request_cases.random_request_condition(random, "x", texts) for _ in range(count)]


def long_lists():
    """Conditions with lists that are too long for one Java method, and texts at their edges."""
    starts = map(ipaddress.ip_address, ("9.0.0.0", "1::"))
    addresses = [start + 4 * n for start in starts for n in range(1500)]
    blocks = [f"{each}/{each.max_prefixlen - 1}" for each in addresses]
    routes = [f"/{'é' * (n % 70)}{chr(0x1F600 + n)}/*" for n in range(1500)]
    conditions = [
        {"field": "x", "operator": "in network", "value": blocks},
        {"field": "x", "of": "route", "operator": "in", "value": routes},
    ]
    texts = [str(each + step) for each in addresses[::299] for step in range(-1, 3)]
    return conditions, texts + [route[:end] for route in routes[::99] for end in (-2, -1, None)]


def document_of(conditions):
    return parse_document({"format": 2, "or": [{"and": [each]} for each in conditions]})
