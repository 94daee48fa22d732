"""Which fields hold a request's URL, its user agent and its client."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.kernels.cells import STRING
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE, FieldSample
from rulecast_trainer.features.recognition import name_words

_PATH = re.compile(r"([A-Z]+ )?/\S*( HTTP/[0-9.]+)?\Z")
_WHOLE_URL = re.compile(r"([A-Z]+ )?https?://", re.IGNORECASE)
_QUERY = re.compile(r"\??[^\s=&]+=\S*\Z")
_BROWSER = re.compile(r"Mozilla/\d")
_PRODUCT = re.compile(r"[A-Za-z][\w .-]*/v?\d")
_ADDRESS = re.compile(
    r"(::ffff:)?\d{1,3}(\.\d{1,3}){3}(:\d+)?\Z|[0-9a-f]*(:[0-9a-f]*){2,7}\Z", re.I
)

_URL_WORDS = {"url", "uri", "path", "request", "req", "target", "route", "endpoint", "resource"}
_WHOLE = {"full", "original", "raw"}
_REQUEST_WORDS = {"request", "req", "http", "uri"}
# Such a field holds some other URL, or a file's path.
_OTHER_PATH_WORDS = {
    *("referer", "referrer", "ref", "origin", "location", "redirect", "next", "previous", "prev"),
    *("file", "filename", "filepath", "log", "source", "dir", "cwd", "root", "exe", "cmd"),
    *("process", "executable", "command", "home", "mount"),
}
_QUERY_WORDS = {"query", "querystring", "qs", "args", "params", "search"}
_AGENT_WORDS = {"agent", "ua", "useragent"}
_CLIENT_WORDS = {
    *("client", "clientip", "remote", "remoteaddr", "remoteip", "src", "source", "sourceip"),
    *("srcip", "caller", "peer", "user", "visitor", "c"),
}
_ADDRESS_WORDS = {"ip", "addr", "address", "ipaddress"}
# A client can forge a forwarded address, and the others are the site's own.
_OTHER_ADDRESS_WORDS = {
    *("forwarded", "xff", "server", "upstream", "backend", "target", "dst", "dest", "destination"),
    *("local", "pod", "node", "proxy", "s", "version"),
}
_PROBE_ROWS = 300
_PROBE_CHARS = 2000
_MOST = 0.8
_MANY = 30  # Of the probed addresses. A site has fewer servers.


class Roles(NamedTuple):
    client: str | None = None
    url: str | None = None
    query: str | None = None  # Where the log keeps it apart from the URL.
    agent: str | None = None

    def to_dict(self) -> dict[str, str]:
        return {role: field for role, field in self._asdict().items() if field}


class _Probe(NamedTuple):
    sample: FieldSample
    words: set[str]
    texts: list[str]  # Of evenly spaced events, less placeholders such as "-".

    def share(self, *patterns: re.Pattern[str]) -> float:
        return sum(any(each.match(text) for each in patterns) for text in self.texts) / len(
            self.texts
        )


def find_roles(samples: Iterable[FieldSample]) -> Roles:
    candidates = (_probe(each) for each in samples if each.kind_share(STRING) > _MOST)
    probes = [probe for probe in candidates if len(probe.texts) >= MIN_ROWS_TO_QUOTE]

    def best(rank: Callable[[_Probe], tuple[float, ...] | None]) -> str | None:
        ranked = [(found, each.sample.field) for each in probes if (found := rank(each))]
        return max(ranked, key=lambda each: each[0])[1] if ranked else None

    url = best(_rank_url)
    has_query = any(each.sample.field == url and _has_query(each) for each in probes)
    query = best(_rank_query) if url and not has_query else None
    return Roles(best(_rank_client), url, query, best(_rank_agent))


def _probe(sample: FieldSample) -> _Probe:
    words = {word for key in sample.field.split(".") for word in name_words(key)}
    lengths = sample.columns.as_lengths(sample.field)
    rows = np.flatnonzero((sample.kinds == STRING) & (lengths > 0))
    texts = sample.columns.take(rows[:: len(rows) // _PROBE_ROWS + 1], [sample.field]).strings(0)
    return _Probe(sample, words, [text[:_PROBE_CHARS] for text in texts.to_pylist() if text != "-"])


def _rank_url(probe: _Probe) -> tuple[float, ...] | None:
    is_named = not _URL_WORDS.isdisjoint(probe.words)
    is_common = 2 * probe.sample.count >= probe.sample.columns.rows
    is_of_request = not _REQUEST_WORDS.isdisjoint(probe.words) or probe.words <= _URL_WORDS | _WHOLE
    has_paths = probe.share(_PATH) >= _MOST
    # Events of all kinds hold links, so a whole URL needs more to speak for it.
    has_urls = is_named and is_common and is_of_request and probe.share(_PATH, _WHOLE_URL) >= _MOST
    if probe.words & _OTHER_PATH_WORDS or not (has_paths or has_urls):
        return None
    return is_common, is_named, _has_query(probe), has_paths, len(set(probe.texts))


def _has_query(probe: _Probe) -> bool:
    return any("?" in text for text in probe.texts)


def _rank_query(probe: _Probe) -> tuple[float, ...] | None:
    is_query = probe.words & _QUERY_WORDS and probe.share(_QUERY) >= _MOST
    return (probe.sample.count,) if is_query else None


def _rank_agent(probe: _Probe) -> tuple[float, ...] | None:
    is_named = not _AGENT_WORDS.isdisjoint(probe.words)
    share = probe.share(_PRODUCT if is_named else _BROWSER)
    return (is_named, share) if share >= 1 - _MOST else None


def _rank_client(probe: _Probe) -> tuple[float, ...] | None:
    if probe.words & _OTHER_ADDRESS_WORDS:
        return None
    is_named, distinct = not _CLIENT_WORDS.isdisjoint(probe.words), len(set(probe.texts))
    has_addresses = probe.share(_ADDRESS) >= _MOST
    if is_named:
        # A server may log its clients' host names under an address's name.
        is_client = has_addresses or not _ADDRESS_WORDS.isdisjoint(probe.words)
    else:
        is_client = has_addresses and distinct > (1 if probe.words <= _ADDRESS_WORDS else _MANY)
    return (is_named, has_addresses, distinct) if is_client else None
