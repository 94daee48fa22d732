"""The routes that a site has: each by itself, or all under a folder whose content varies."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.request_parts import ID, WILDCARD
from rulecast_stream.columns.secrets import Secrets
from rulecast_trainer.features.encoding import CategoricalFeature
from rulecast_trainer.features.field_sample import (
    MIN_ROWS_TO_QUOTE,
    FieldSample,
    Value,
    is_quotable,
)

MAX_ROUTES = 2000

_MAX_DEPTH = 8
_ASSET = re.compile(r"\.(m?js|css|map|wasm|woff2?|ttf|svg|png|jpe?g|gif|webp|avif|ico)\Z", re.I)
_ASSET_SHARE = 0.8
# As bundlers write it: `main-K7QWBZXA.js`.
_BUILD_HASH = re.compile(r"[-.](?=[\w-]*[A-Z0-9])[\w-]{8,20}\.(m?js|css)\Z")


def supported_routes(
    events: Mapping[str, Sequence[float]],
    has_support: Callable[[Sequence[float]], bool],
    can_name: Callable[[str], bool],
) -> set[str]:
    """The routes with support, and the deepest folders whose other routes have it together."""
    known = set()
    left: dict[str, list[float]] = defaultdict(list)
    by_depth: dict[int, set[str]] = defaultdict(set)
    for route, each in events.items():
        if has_support(each) and can_name(route) and not route.endswith(WILDCARD):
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


def changing_folders(events: Mapping[str, Sequence[float]], middle: float) -> set[str]:
    """Folders of assets, which each deploy renames, and those that keep gaining routes."""
    totals, assets, newcomers = Counter[str](), Counter[str](), Counter[str]()
    for route, each in events.items():
        folders = list(folders_of(route))
        for folder in folders:
            totals[folder] += len(each)
            assets[folder] += len(each) * bool(_ASSET.search(route))
        if len(each) >= MIN_ROWS_TO_QUOTE and min(each) > middle:
            newcomers.update(folders[-1:])
    return {
        folder
        for folder, total in totals.items()
        if newcomers[folder] > 1 or assets[folder] >= max(_ASSET_SHARE * total, MIN_ROWS_TO_QUOTE)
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
    return "~" + ID not in route and is_quotable(route, field, secrets)


def is_exact_route(route: str, field: str, secrets: Secrets) -> bool:
    """Whether a list can name this route alone."""
    return can_name_route(route, field, secrets) and not route.endswith(WILDCARD)


def route_keys(feature: CategoricalFeature, sample: FieldSample) -> tuple[list[Value], Indexes]:
    """Routes that do not overlap, and each row's index among them, or -1.

    A folder stands for rare routes, such as those with a name in them, if it has no common one.
    """
    named: dict[int, Value] = sample.quotable_values(MAX_ROUTES)
    if feature.of:
        routes = sample.texts(np.arange(len(sample.counts)))
        named = {
            code: route
            for code, route in named.items()
            if is_exact_route(routes[code], sample.field, sample.secrets)
        }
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
