"""Ranking fields as a request's URL, query and agent, and as the target of other events."""

import re

from rulecast_trainer.features.roles.addresses import ADDRESS, DESTINATION_WORDS
from rulecast_trainer.features.roles.probe import MOST, FieldProbe, Rank

_PATH = re.compile(r"([A-Z]+ )?/\S*( HTTP/[0-9.]+)?\Z")
_WHOLE_URL = re.compile(r"([A-Z]+ )?https?://", re.IGNORECASE)
_QUERY = re.compile(r"\??[^\s=&]+=\S*\Z")
_BROWSER = re.compile(r"Mozilla/\d")
_PRODUCT = re.compile(r"\[?[A-Za-z][\w .-]*/v?\d")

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
# The likeliest last.
_TARGET_NAMES = [
    re.compile(rf"(^| )({names})$")
    for names in (
        r"^type|service( name)?|app|application|host ?name|resource( name)?",
        r"event( ?type)?|action|command|method|merchant( id| name)?",
        r"event ?name|operation( name)?|endpoint|rpc( method)?|procedure|api",
        r"(dst|dest|destination|target)( host| name| domain)?",
    )
]


def rank_url(probe: FieldProbe) -> Rank:
    if probe.has_word(_OTHER_PATH_WORDS) or not (probe.is_text and probe.has_enough):
        return None
    is_named, is_common = probe.has_word(_URL_WORDS), probe.coverage >= 0.5
    is_of_request = probe.has_word(_REQUEST_WORDS) or probe.words <= _URL_WORDS | _WHOLE
    has_paths = probe.share(_PATH) >= MOST
    # Events of all kinds hold links, so a whole URL needs more to speak for it.
    has_urls = is_named and is_common and is_of_request and probe.share(_PATH, _WHOLE_URL) >= MOST
    if not (has_paths or has_urls):
        return None
    return is_common, is_named, has_query(probe), has_paths, probe.distinct


def has_query(probe: FieldProbe) -> bool:
    return any("?" in text for text in probe.texts)


def rank_query(probe: FieldProbe) -> Rank:
    is_query = probe.has_word(_QUERY_WORDS) and probe.is_text and probe.share(_QUERY) >= MOST
    return (probe.count,) if is_query else None


def rank_agent(probe: FieldProbe) -> Rank:
    if not (probe.is_text and probe.has_enough):
        return None
    is_named = probe.has_word(_AGENT_WORDS)
    share = probe.share(_PRODUCT if is_named else _BROWSER)
    return (is_named, share) if share >= 1 - MOST else None


def rank_target(probe: FieldProbe) -> Rank:
    if probe.coverage < 0.5 or not probe.is_text:
        return None
    if probe.has_word(DESTINATION_WORDS) and probe.share(ADDRESS) >= MOST:
        return len(_TARGET_NAMES), probe.distinct
    tiers = [tier for tier, names in enumerate(_TARGET_NAMES) if names.search(probe.name)]
    return (tiers[-1], probe.distinct) if tiers and probe.distinct > 1 else None
