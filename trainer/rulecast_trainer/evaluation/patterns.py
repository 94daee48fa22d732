"""Texts in rules that were written as a pattern, though their operator takes them literally."""

import re
from collections.abc import Callable, Collection, Sequence
from ipaddress import ip_network
from typing import NamedTuple

from rulecast_stream.columns.addresses import address_of
from rulecast_stream.columns.request_parts import ID, WILDCARD
from rulecast_stream.rules.document import MEMBERSHIPS, Condition

_MAX_CHARS = 200
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_OCTETS = r"\d{1,3}(?:\.\d{1,3}){1,3}"
_ADDRESS = re.compile(rf"{_IPV4}(?!\.?\d)|\[?[0-9a-fA-F]{{0,4}}(?::[0-9a-fA-F]{{0,4}}){{2,7}}")
_CUT_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){1,2}")
_PATH = re.compile(r"/|\w+://|[A-Za-z]:\\")
_WILDCARD = re.compile(r"^\^|\.?\*|%$|^%(?=.*%$)")


class Pattern(NamedTuple):
    name: str
    look: re.Pattern[str]
    # Whether, given the field's values, the text can only have been meant as a pattern.
    is_meant: Callable[[str, Collection[str]], bool]
    advice: str


def find_pattern(condition: Condition, text: str) -> Pattern | None:
    """The pattern that one of the condition's texts looks like, if any."""
    patterns: Sequence[Pattern] = _LIST_PATTERNS if condition.has_list else _SEARCH_PATTERNS
    if condition.of == "route":
        patterns = _ROUTE_PATTERNS.get(condition.operator, patterns)
    if len(text) > _MAX_CHARS:
        return None
    return next((each for each in patterns if each.look.fullmatch(text.strip())), None)


def advice_for(pattern: Pattern, text: str, values: Collection[str]) -> str:
    if pattern not in _ADDRESS_PATTERNS and pattern is not _ADDRESS_START:
        return pattern.advice
    if values and not _are_whole_addresses(values):  # They may have ports.
        return _BY_PREFIX
    block = _block_meant_by(text)
    return f"use 'in network' and [\"{block}\"]" if block else pattern.advice


def block_for_prefix(text: str, values: Collection[str]) -> str | None:
    """The block that a search for the start of an address stands for, in a field of addresses."""
    is_prefix = _ADDRESS_START.look.fullmatch(text) or _CUT_ADDRESS.fullmatch(text)
    return _block_meant_by(text) if is_prefix and _are_whole_addresses(values) else None


def _block_meant_by(text: str) -> str | None:
    address, _, length = text.replace(" ", "").partition("/")
    if ":" not in address:
        octets = address.rstrip(".xX*").split(".")
        address, length = (
            ".".join(octets + ["0"] * (4 - len(octets))),
            length or str(8 * len(octets)),
        )
    try:
        return str(ip_network(f"{address}/{length}", strict=False))
    except ValueError:
        return None


def _are_whole_addresses(values: Collection[str]) -> bool:
    return 2 * sum(address_of(value) is not None for value in values) > len(values)


def _are_addresses(_: str, values: Collection[str]) -> bool:
    return any(map(_ADDRESS.match, values))


def _are_paths(_: str, values: Collection[str]) -> bool:
    return any(map(_PATH.match, values))


def _are_numbers(_: str, values: Collection[str]) -> bool:
    return 2 * sum(map(str.isdecimal, values)) > len(values)


def _fits_wildcard(text: str, values: Collection[str]) -> bool:
    parts = _WILDCARD.split(text)
    if any(all(part in value for part in parts) for value in values):
        return True
    return _are_addresses(text, values) or _are_paths(text, values)


def _joins_values(text: str, values: Collection[str]) -> bool:
    parts = [part.strip() for part in re.split("[,|]", text)]
    return any(part in values for part in parts) or all(map(_ADDRESS.fullmatch, parts))


def _are_any(_: str, values: Collection[str]) -> bool:
    return bool(values)


_BY_PREFIX = "use 'starts with' and a leading part such as \"203.0.113.\", or list the addresses"
_BY_NETWORK = "use 'in network' and blocks such as \"203.0.113.0/24\""
_BY_SEARCH = "use 'starts with', 'ends with' or 'contains' with the plain part"
_BY_ROUTE = f'add "of": "route", in which an id is {ID} and an item may end in {WILDCARD}'
_HAS_A_WORD = r"(?=.*?\w\w)"

_ADDRESS_PATTERNS = (
    Pattern(
        "a network",
        re.compile(rf"(?:{_OCTETS}|[0-9a-fA-F]*:[0-9a-fA-F:]+) ?/ ?(?:\d{{1,3}}|{_IPV4})"),
        _are_addresses,
        _BY_NETWORK,
    ),
    Pattern(
        "a range of addresses",
        re.compile(rf"{_IPV4} ?(?:-|\.\.) ?(?:{_IPV4}|\d{{1,3}})|(?:\d{{1,3}}\.){{1,3}}[xX.]+"),
        _are_addresses,
        _BY_NETWORK,
    ),
)
_ADDRESS_START = Pattern(
    "the start of an address", re.compile(r"(?:\d{1,3}\.){1,3}"), _are_addresses, _BY_NETWORK
)
_REGULAR_EXPRESSION = Pattern(
    "a regular expression",
    re.compile(r"\(\?i\).+|\^/.+|\.\w+\$|.*(?:\\\.\w+\$?|\\[dws][+*{].*)"),
    _are_any,
    _BY_SEARCH,
)
# Attacks have stars too, as in "/**/" and "*)(uid=*", and those are searched for literally.
_SEARCH_PATTERNS = (
    *_ADDRESS_PATTERNS,
    _REGULAR_EXPRESSION,
    Pattern(
        "several texts in one",
        re.compile(r"\(?[\w./-]{3,}(?:\|[\w./-]{3,})+\)?"),
        _are_any,
        "make each a rule of its own",
    ),
    Pattern(
        "a wildcard",
        re.compile(rf"(?!.*[()'\"]){_HAS_A_WORD}(?:(?:\^|\.?\*)\S*|\S*[*%]|\S*/\*/\S*)"),
        _fits_wildcard,
        "leave out the wildcard",
    ),
)
_SEVERAL_VALUES = Pattern(
    "several values in one",
    re.compile(r"[^,|]+[,|].+"),
    _joins_values,
    "make each an item of its own",
)
_LIST_PATTERNS = (
    *_ADDRESS_PATTERNS,
    _REGULAR_EXPRESSION,
    _ADDRESS_START,
    Pattern(
        "a range of numbers",
        re.compile(r"\d+ ?(?:-|\.\.) ?\d+|\d+(?:[xX]+|\*+)|[<>]=? ?\d+"),
        _are_numbers,
        "use '>=' and '<='",
    ),
    Pattern("a wildcard", re.compile(r"/[^*]*\w\w[^*]*/\*"), _fits_wildcard, _BY_ROUTE),
    Pattern(
        "a wildcard",
        re.compile(rf"{_HAS_A_WORD}(?:\^.*|[^*]*\*.*|.*%)"),
        _fits_wildcard,
        _BY_SEARCH,
    ),
    Pattern("a path template", re.compile(r"(?=/).*?/[:{<]\w.*"), _are_paths, _BY_ROUTE),
    _SEVERAL_VALUES,
)
_ROUTE_TEMPLATE = Pattern(
    "a path template",
    re.compile(r".*?/(?!\{id(?:\}|$))[:{<\[]\w.*"),
    _are_paths,
    f"an id is {ID}, and a listed route that ends in {WILDCARD} covers any other name",
)
_NO_FIRST_SLASH = Pattern(
    "a path with no first slash", re.compile(r"\w.*"), _are_paths, "start it with /"
)
_ROUTE_LIST_PATTERNS = (
    _REGULAR_EXPRESSION,
    Pattern(
        "a wildcard",
        re.compile(r"(?=.*\w)(?:.*\*.+|.*[^/]\*)"),
        _are_paths,
        f"the only wildcard is a last {WILDCARD}, so write {ID} for an id, or {_BY_SEARCH}",
    ),
    _ROUTE_TEMPLATE,
    _SEVERAL_VALUES,
    _NO_FIRST_SLASH,
)
# `contains` is left out, since it may search for an attack such as "/<script".
_ROUTE_PATTERNS: dict[str, Sequence[Pattern]] = {
    **dict.fromkeys(MEMBERSHIPS, _ROUTE_LIST_PATTERNS),
    "starts with": (*_SEARCH_PATTERNS, _ROUTE_TEMPLATE, _NO_FIRST_SLASH),
    "ends with": (*_SEARCH_PATTERNS, _ROUTE_TEMPLATE),
}
