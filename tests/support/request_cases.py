"""Seeded URLs, agents and addresses, and a plain reading of the conditions on them."""

import ipaddress
import string

from rulecast_stream.columns.request_parts import MARKS, family_of, punctuation_of, route_of
from rulecast_stream.columns.values import as_text

_URL_PARTS = [
    "/",
    "/",
    "/",
    "a",
    "B",
    "ab",
    "1",
    "17",
    "v2",
    "é",
    "😀",
    "?",
    "&",
    "=",
    "#",
    " ",
    ".",
]
_URL_PARTS += ["%", "%25", "25", "%2e", "%2F", "27", "%0a", "%C3", "-", "--", "\0", "\x7f", "{id}"]
_URL_PARTS += ["GET ", "http://", "://", " HTTP/", " HTTP/2", " HTTP/1.1", "x" * 29, "/a/"]
_AGENT_PARTS = ["Mozilla", "Gecko", "like", "Version", "AppleWebKit", "Mobile", "compatible;", " "]
_AGENT_PARTS += [" ", " ", "(", ")", "/", "/5.0 ", "a", "Bot", "1", "-", "_", ";", "é", "x" * 29]
_ADDRESS_PARTS = [":", ":", "::", ".", "0", "1", "f", "F", "g", "ffff", "256", "1.2.3.4", "%", " "]


def random_url(random):
    parts = random.choices(_URL_PARTS, k=random.choice([0, 1, 2, 3, 5, 8, 20, 60]))
    for _ in range(random.randrange(3)):
        mark = random.choice(string.punctuation + "@[`{/:")
        parts.insert(random.randint(0, len(parts)), mark * random.randint(1, 2))
    start = random.choice(["", "/", "/", "GET /", "GET ", "https://h", "PUT a://" + "h" * 40])
    return start + "".join(parts) + random.choice(["", "", "", " HTTP/1.1", " HTTP/2"])


def random_agent(random):
    return "".join(random.choices(_AGENT_PARTS, k=random.choice([0, 1, 2, 3, 5, 8, 20])))


def _random_ip(random):
    """From few octets, so that addresses fall on and beside the ends of blocks."""
    ipv4 = bytes(random.choices([0, 1, 10, 127, 128, 255], k=4))
    groups = b"".join(random.choices([b"\0\0"] * 4 + [b"\0\1", b"\x80\0", b"\xff\xff"], k=8))
    return ipaddress.ip_address(random.choice([ipv4, groups, bytes(10) + b"\xff\xff" + ipv4]))


def random_address(random):
    """About half are spoilt."""
    address = _random_ip(random)
    text = random.choice([str(address), address.exploded.upper()])
    if address.version == 6 and random.random() < 0.3:
        text = f"{text.rsplit(':', 2)[0]}:{ipaddress.ip_address(address.packed[12:])}"
    for _ in range(random.choice([0, 0, 1, 2])):
        at = random.randint(0, len(text))
        text = text[:at] + random.choice(["", *_ADDRESS_PARTS]) + text[at + random.randrange(4) :]
    return text


def random_network(random):
    address = _random_ip(random)
    length = random.choice([0, 1, *range(address.max_prefixlen + 1)])
    return str(random.choice([address, *[ipaddress.ip_network((address, length), False)] * 3]))


def random_text(random):
    return random.choice([random_url, random_agent, random_address])(random)


def random_request_condition(random, field, texts):
    """Its items are cut from `texts`, so that some match."""
    of = random.choice([None, "route", "route", "family", "punctuation", "network"])
    operator, count = random.choice(["in", "not in"]), random.choice([0, 1, 3, 20])
    condition = {"field": field, "or_missing": random.random() < 0.2}
    if of == "network":
        blocks = [random_network(random) for _ in range(count)]
        return condition | {"operator": f"{operator} network", "value": blocks}
    condition |= {"of": of, "operator": operator}
    if of == "punctuation":
        return condition | {"value": random.sample(MARKS, random.choice([count, 55]))}
    read = {None: str, "route": route_of, "family": family_of}[of]
    items = [read(text) for text in random.choices(texts, k=count + 1)]
    items = [random.choice([each, each, each.swapcase()]) for each in items]
    condition["ignore_case"] = random.random() < 0.4
    if random.random() < 0.6:
        above = [each[: each.rfind("/", 0, random.randint(0, 70)) + 1] + "*" for each in items]
        return condition | {"value": items[1:] + above[: random.choice([0, 1, count])]}
    size = random.choice([0, 1, 3, 9, 40])
    needle = random.choice([items[0][:size], items[0][-size:], items[0][1 : size + 1]])
    search = random.choice(["starts with", "ends with", "contains"])
    return condition | {"operator": search, "value": needle}


def ip_of(text):
    try:
        address = None if "%" in text else ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _network_of(item):
    network = ipaddress.ip_network(item)
    if mapped := getattr(network.network_address, "ipv4_mapped", None):
        return ipaddress.ip_network((mapped, network.prefixlen - 96))
    return network


def predicate_of(condition):
    """Whether a value meets a condition on text, as docs/rules.md words it."""
    of, operator, written = condition.get("of"), condition["operator"], condition["value"]
    is_in = not operator.startswith("not")

    def fold(text):
        return text.encode().lower().decode() if condition.get("ignore_case") else text

    items = [fold(as_text(each)) for each in (written if isinstance(written, list) else [written])]
    networks = list(map(_network_of, items)) if "network" in operator else None
    above = tuple(each[:-1] for each in items if of == "route" and each.endswith("/*"))
    read = {None: as_text, "route": route_of, "family": family_of, "punctuation": punctuation_of}

    def holds(value):
        found = None
        if isinstance(value, str) or (of is None and networks is None):
            found = read[of](value) if networks is None else ip_of(value)
        if found is None:
            return condition.get("or_missing", False)
        if networks is not None:
            return any(found in each for each in networks) == is_in
        if of == "punctuation":
            return any((mark in items) == is_in for mark in found)
        text = fold(found)
        if operator in ("in", "not in"):
            return (text in items or text.startswith(above)) == is_in
        searches = {"starts with": text.startswith, "ends with": text.endswith}
        return searches.get(operator, text.__contains__)(items[0])

    return holds
