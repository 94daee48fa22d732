"""Ranking fields as the address of the connection's peer, and as a forwarded address."""

import re
from collections.abc import Iterable

from rulecast_trainer.features.roles.probe import MOST, FieldProbe, Rank

_IPV4 = r"(?:::ffff:)?\d{1,3}(?:\.\d{1,3}){3}"
# Eight groups or a "::", which a clock time and a MAC address lack.
_IPV6 = r"(?:[0-9a-f]{1,4}:){7}[0-9a-f]{1,4}|[0-9a-f:]*::[0-9a-f:]*"
ADDRESS = re.compile(rf"(?:({_IPV4})(?::\d+)?|\[?({_IPV6})(?:\]:\d+|\])?)\Z", re.IGNORECASE)
_CHAIN = re.compile(rf"(for=)?\"?\[?({_IPV4}|{_IPV6})", re.IGNORECASE)
_HOST_OR_TOKEN = re.compile(r"[\w.~=+/-]+\Z")
_HOST = re.compile(r"[\w-]+(\.[\w-]+)+\Z")

_CLIENT_WORDS = {
    *("client", "clientip", "remote", "remoteaddr", "remoteip", "src", "source", "sourceip"),
    *("srcip", "srcaddr", "saddr", "orig", "caller", "peer", "user", "visitor", "c", "rhost"),
    *("remotehost", "viewer", "customer", "actor", "requester"),
}
_ADDRESS_WORDS = {"ip", "addr", "address", "ipaddress", "ipaddr", "clientip", "remoteip"}
DESTINATION_WORDS = {"dst", "dest", "destination", "dstip", "dstaddr", "daddr", "resp", "target"}
# The site's own addresses, and what is no IP address at all.
_OTHER_WORDS = {
    *DESTINATION_WORDS,
    *("server", "upstream", "backend", "local", "pod", "node", "proxy", "s", "service", "edge"),
    *("origin", "observer", "gateway", "listener", "instance", "container", "lb", "nat"),
    *("version", "mac", "email", "mail", "billing", "shipping", "street", "wallet", "class"),
    *("country", "city", "type", "asn", "reputation", "score"),
}
# The likeliest last. A client can forge any of these.
_FORWARDED_NAMES = [
    re.compile(rf"(^| )({names})$")
    for names in (
        r"(x|http|headers?) ((real|client|cluster client|envoy external) (ip|address))",
        r"(cf connecting|true client|fastly client) ip|forwarded",
        r"(x ?)?forwarded ?(for|ip)|xff",
    )
]
_MANY = 30  # Of the probed addresses. A site has fewer servers.


def without_port(text: str) -> str:
    found = ADDRESS.match(text)
    return found[1] or found[2] if found else text


def name_flow_ends(probes: Iterable[FieldProbe]) -> None:
    """Read `sIP` beside `dIP` or `rIP` as the source. Alone, as in a W3C log, it is the server."""
    by_name = {each.name: each for each in probes}
    for name, source in by_name.items():
        side, _, rest = name.partition(" ")
        if side == "s" and (other := by_name.get(f"d {rest}") or by_name.get(f"r {rest}")):
            source.words = source.words - {side} | {"src"}
            other.words = other.words | {"dst"}


def rank_client(probe: FieldProbe) -> Rank:
    if probe.has_word(_OTHER_WORDS) or _forwarded_tiers(probe):
        return None
    if not (probe.is_text and probe.has_enough):
        return None
    is_named, share = probe.has_word(_CLIENT_WORDS), probe.share(ADDRESS)
    has_addresses = share >= MOST
    if is_named:
        # A server may log its clients' host names, or hashes, under an address's name.
        has_hosts = probe.has_word({"host", "rhost", "remotehost"}) and probe.share(_HOST) >= MOST
        has_others = probe.has_word(_ADDRESS_WORDS) and probe.share(ADDRESS, _HOST_OR_TOKEN) >= MOST
        is_client = has_addresses or has_hosts or has_others
    elif probe.words <= _ADDRESS_WORDS:
        is_client = probe.distinct > 1 and (has_addresses or probe.name == "ip")
    else:
        is_mixed = share >= 0.1 and probe.share(ADDRESS, _HOST) >= MOST
        is_client = (has_addresses or is_mixed) and not probe.words >= {"host", "ip"}
    if not is_client:
        return None
    hosts = set(map(without_port, probe.texts))
    if not (is_named or probe.words <= _ADDRESS_WORDS or len(hosts) > _MANY):
        return None
    has_no_port = hosts == set(probe.texts)
    return probe.coverage >= 0.5, is_named, has_addresses, len(hosts), has_no_port


def rank_forwarded(probe: FieldProbe) -> Rank:
    tiers = _forwarded_tiers(probe)
    # Anyone can send such a header, with anything in it.
    if not (tiers and probe.is_text and probe.share(_CHAIN) >= 0.5):
        return None
    return probe.coverage >= 0.5, tiers[-1]


def _forwarded_tiers(probe: FieldProbe) -> list[int]:
    # OpenTelemetry's `http.client_ip` is no header.
    if probe.field.endswith("http.client_ip"):
        return []
    return [tier for tier, names in enumerate(_FORWARDED_NAMES) if names.search(probe.name)]
