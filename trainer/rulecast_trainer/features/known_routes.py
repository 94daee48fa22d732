"""The routes that a site has: each by itself, or all under a folder whose content varies."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.request_parts import ID, WILDCARD, route_of
from rulecast_stream.columns.secrets import Secrets
from rulecast_trainer.features.encoding import CategoricalFeature
from rulecast_trainer.features.field_sample import (
    MIN_ROWS_TO_QUOTE,
    FieldSample,
    Value,
    is_quotable,
)

MAX_ROUTES = 2000
TOP = WILDCARD  # The folder of all routes.

_MAX_DEPTH = 8
_ASSET = re.compile(r"\.(m?js|css|map|wasm|woff2?|ttf|svg|png|jpe?g|gif|webp|avif|ico)\Z", re.I)
_ASSET_SHARE = 0.8
# As bundlers write it: `main-K7QWBZXA.js`.
_BUILD_HASH = re.compile(r"[-.](?=[\w-]*[A-Z0-9])[\w-]{8,20}\.(m?js|css)\Z")
# A key or a build's id may have too few digits to be masked. Words have far fewer capitals.
_LONG_WORD = re.compile(r"[\w-]{16,}")
_CASE_SHARE = 0.25
# A folder holds names if this share of its events goes to entries that are each rare.
_NAMES_SHARE = 0.1


def supported_routes(
    events: Mapping[str, Sequence[float]],
    has_support: Callable[[Sequence[float]], bool],
    can_name: Callable[[str], bool],
) -> set[str]:
    """The routes with support, and the deepest folders whose other routes have it together.

    Routes that differ only in case or by a last slash share their support.
    """
    known = set()
    alike: dict[str, list[float]] = defaultdict(list)
    for route, each in events.items():
        alike[spelling_of(route)] += each
    supported = {spelling for spelling, each in alike.items() if has_support(each)}
    left: dict[str, list[float]] = defaultdict(list)
    by_depth: dict[int, set[str]] = defaultdict(set)
    for route, each in events.items():
        if spelling_of(route) in supported and can_name(route) and not route.endswith(WILDCARD):
            known.add(route)
        elif folders := list(folders_of(route)):
            left[folders[-1]] += each
            by_depth[len(folders)].add(folders[-1])
    for depth in range(_MAX_DEPTH, 0, -1):
        for folder in by_depth[depth]:
            if has_support(left[folder]) and can_name(folder):
                known.add(folder)
            elif depth > 1:
                parent = list(folders_of(folder))[-2]
                left[parent] += left[folder]
                by_depth[depth - 1].add(parent)
    return known


def spelling_of(route: str) -> str:
    return route.lower().removesuffix("/")


def asset_folders(events: Mapping[str, Sequence[float]]) -> set[str]:
    """Each deploy renames what these hold."""
    totals, assets = Counter[str](), Counter[str]()
    for route, each in events.items():
        for folder in folders_of(route):
            totals[folder] += len(each)
            assets[folder] += len(each) * bool(_ASSET.search(route))
    return {
        folder
        for folder, total in totals.items()
        if assets[folder] >= max(_ASSET_SHARE * total, MIN_ROWS_TO_QUOTE)
    }


def growing_folders(
    events: Mapping[str, Sequence[float]],
    has_support: Callable[[Sequence[float]], bool],
    middle: float,
    burst_span: float,
) -> set[str]:
    """Those that gained two entries after `middle`, which may include `TOP`."""
    first: dict[tuple[str, str], float] = {}
    supported: set[tuple[str, str]] = set()
    for route, each in events.items():
        start = min(each)
        for entry in _entries_of(route):
            first[entry] = min(first.get(entry, start), start)
        if has_support(each):
            supported.update(_entries_of(route))
    arrivals = defaultdict(list)
    for entry, start in first.items():
        if start > middle and entry in supported:
            arrivals[entry[0]].append(start)
    # One launch may bring several entries, and must not cost the site its whole guard.
    return {
        folder
        for folder, starts in arrivals.items()
        if len(starts) > 1 and (folder != TOP or max(starts) - min(starts) > burst_span)
    }


def token_folders(sample: FieldSample, routes: Collection[str]) -> set[str]:
    """Where these routes mask a token, such as a build's id. The next may have too few digits."""
    codes, rows = np.unique(sample.codes, return_index=True)
    examples = sample.columns.as_texts(sample.field).take(rows[codes >= 0]).to_pylist()
    folders: set[str] = set()
    for route, url in zip(_all_routes(sample), examples, strict=True):
        if route in routes:
            marked = _LONG_WORD.sub(lambda word: "\0" if _is_token(word[0]) else word[0], url)
            before, token, _ = route_of(marked).partition("\0")
            folders.update(list(folders_of(before))[-1:] if token else ())
    return folders


def folders_of_names(sample: FieldSample) -> set[str]:
    """Those whose entries are users' names, slugs or tokens, which may include `TOP`."""
    counts = Counter[tuple[str, str]]()
    for route, count in zip(_all_routes(sample), sample.counts.tolist(), strict=True):
        for entry in _entries_of(route):
            counts[entry] += count
    totals, rare_events, rare_entries = Counter[str](), Counter[str](), Counter[str]()
    for (folder, _), count in counts.items():
        totals[folder] += count
        if count < MIN_ROWS_TO_QUOTE:
            rare_events[folder] += count
            rare_entries[folder] += 1
    return {
        folder
        for folder, entries in rare_entries.items()
        if entries >= MIN_ROWS_TO_QUOTE and rare_events[folder] >= _NAMES_SHARE * totals[folder]
    }


def is_renamed_by_deploys(route: str) -> bool:
    """A script or style at the top, where no folder can stand for it."""
    return route.count("/") == 1 and bool(
        _BUILD_HASH.search(route) or (ID in route and route.endswith((".js", ".css")))
    )


def folders_of(route: str) -> Iterator[str]:
    """Outermost first, and without the top: `/a/b/c` has `/a/*` and `/a/b/*`."""
    parts = route.split("/", _MAX_DEPTH + 1)
    return ("/".join(parts[:end]) + WILDCARD for end in range(2, len(parts)))


def covering(route: str, listed: Collection[str]) -> str | None:
    """The outermost item of the list that stands for the route."""
    return next((each for each in (*folders_of(route), route) if each in listed), None)


def can_name_route(route: str, field: str, secrets: Secrets) -> bool:
    """The archive's hash of a secret reads as `~{id}`, which no live route has."""
    is_plain = "~" + ID not in route and is_quotable(route, field, secrets)
    return is_plain and not any(map(_is_token, _LONG_WORD.findall(route)))


def exact_routes(sample: FieldSample) -> dict[int, Value]:
    """By code, the common routes that a list may name one by one."""
    of_names = folders_of_names(sample)
    return {
        code: route
        for code, route in sample.quotable_values(MAX_ROUTES).items()
        if can_name_route(str(route), sample.field, sample.secrets)
        and not str(route).endswith(WILDCARD)
        and of_names.isdisjoint(folders_of(str(route)))
    }


def route_keys(feature: CategoricalFeature, sample: FieldSample) -> tuple[list[Value], Indexes]:
    """Routes that do not overlap, and each row's index among them, or -1.

    A folder stands for rare routes, such as those with a name in them, if it has no common one.
    """
    named = exact_routes(sample) if feature.of else sample.quotable_values(MAX_ROUTES)
    if feature.of:
        routes = _all_routes(sample)
        taken = {folder for code in named for folder in folders_of(routes[code])}
        free = {
            code: next((folder for folder in folders_of(route) if folder not in taken), "")
            for code, route in enumerate(routes)
            if code not in named
        }
        totals = Counter[str]()
        for code, folder in free.items():
            totals[folder] += int(sample.counts[code])
        folders = {
            folder
            for folder, total in totals.most_common(MAX_ROUTES)
            if folder
            and total >= MIN_ROWS_TO_QUOTE
            and can_name_route(folder, sample.field, sample.secrets)
        }
        named |= {code: folder for code, folder in free.items() if folder in folders}
    indexes = {route: index for index, route in enumerate(dict.fromkeys(named.values()))}
    by_code = np.full(len(sample.counts) + 1, -1)
    by_code[list(named)] = [indexes[route] for route in named.values()]
    return list(indexes), by_code[sample.codes]


def _all_routes(sample: FieldSample) -> list[str]:
    return sample.texts(np.arange(len(sample.counts)))


def _entries_of(route: str) -> Iterator[tuple[str, str]]:
    """Each folder on the way to the route, with the name that is taken in it."""
    names = route.split("/", _MAX_DEPTH + 2)[1:]
    return zip((TOP, *folders_of(route)), names, strict=False)


def _is_token(word: str) -> bool:
    upper, lower = sum(map(str.isupper, word)), sum(map(str.islower, word))
    return min(upper, lower) > _CASE_SHARE * (upper + lower)
