"""Which fields are secret, and copying values without their secrets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

from rulecast_stream.columns import secret_names
from rulecast_stream.columns.escapes import unescape
from rulecast_stream.columns.json_text import to_json
from rulecast_stream.columns.keyed_hash import KeyedHash
from rulecast_stream.columns.secret_clues import Clue, clue_pattern, clues_for
from rulecast_stream.columns.secret_names import Treatment
from rulecast_stream.columns.secret_pairs import find_by_name
from rulecast_stream.columns.secret_texts import (
    PLACEHOLDERS,
    SMALLEST_CARD,
    SecretSpan,
    find_by_look,
)
from rulecast_stream.columns.values import MAX_FIELD_CHARS, Event, ancestors, lookup

MASK_OR_HASH = re.compile(r"\*\*\*|~[0-9a-f]{7,15}")
_CONTAINERS = dict, list, tuple
_PATH_TAIL = 200  # A secret's name is short, so a deeper match needs only the end of a path.
_MIN_HASH_CHARS = 8
_MAX_ESCAPE_LEVELS = 3
_MAX_CACHED_CHARS = 1000
_NAME = re.compile(r"[\w.-]{2,60}")
_LOWER_CASE_WORD = re.compile(r"[a-z_]{1,12}")
# A pair's keys: `name` with `value` or `oldValue`, or `headerName` with `headerValue`.
_PAIR_NAME = re.compile(r"(.*?)(?:name|key)|header|param|field|label|k|n")
_PAIR_VALUE = re.compile(
    r"(?:old|new|raw|str|string|default|rejected|(.*?))values?|val|v|vstr|old|new"
)
_SHORTEST_PIN = 100


@dataclass(frozen=True, eq=False)
class Secrets:
    """`field in secrets` if its name makes it secret. The lists are the user's own names."""

    dropped: Sequence[str] = ()
    hashed: Sequence[str] = ()
    exempt: Sequence[str] = ()
    hides_email: bool = False
    keyed_hash: KeyedHash = field(default_factory=KeyedHash, repr=False)

    def __reduce__(self) -> tuple[type["Secrets"], tuple[Any, ...]]:
        return Secrets, (self.dropped, self.hashed, self.exempt, self.hides_email, self.keyed_hash)

    def __contains__(self, field: str) -> bool:
        return self.treatment(field) is not None

    def is_hashed(self, field: str) -> bool:
        return self.treatment(field) is Treatment.HASH

    def is_dropped(self, field: str) -> bool:
        return self.treatment(field) is Treatment.DROP

    def treatment(self, field: str) -> Treatment | None:
        return (_treatment if len(field) > MAX_FIELD_CHARS else _cached_treatment)(self, field)

    def treatment_in_pair(self, event: Event, field: str) -> Treatment | None:
        """For a field such as `header.value`: the treatment of what `header.name` holds."""
        parent, _, key = field.rpartition(".")
        beside = lookup(event, parent) if parent else event
        keys = list(map(str, beside)) if isinstance(beside, dict) else []
        names = (beside.get(name) for name, value in name_value_pairs(keys) if value == key)
        found = (self.treatment(name) for name in names if isinstance(name, str))
        return next(filter(None, found), None)

    def root_of(self, field: str) -> str:
        """The path up to its secret key: the keys below that can be secrets themselves."""
        return next((above for above in ancestors(field) if f"{above}." in self), field)

    @cached_property
    def for_reports(self) -> "Secrets":
        """The same, with e-mail addresses hashed too."""
        return replace(self, hides_email=True)

    @cached_property
    def clues(self) -> list[Clue]:
        return clues_for([*self.dropped, *self.hashed])

    def mask(self, text: str, field: str = "") -> str:
        """Replace each secret in the text with as many `*`, or with a keyed hash.

        Rules judge the raw value, so keeping its length keeps their verdict on an archived row.
        """
        if field and (treatment := self.treatment(field)):
            return self._hide(text, treatment)
        pieces: list[str] = []
        done = 0
        for start, end, hashed in self._spans(text, field):
            if hashed and end - start == len(text):
                return self.keyed_hash(hashed)
            if hashed and MASK_OR_HASH.fullmatch(text[start:end].rstrip("*") or "***"):
                continue
            size = end - start
            digest = self.keyed_hash(hashed) if hashed and size >= _MIN_HASH_CHARS else ""
            pieces += text[done:start], digest[:size].ljust(size, "*")
            done = end
        return "".join([*pieces, text[done:]]) if pieces else text

    def redact(self, text: str, field: str = "") -> str:
        """`mask` for documents and reports, which quote no e-mail address either."""
        return self.for_reports.mask(text, field)

    def can_quote(self, text: str, field: str = "") -> bool:
        """False for a masked text too: a rule that named it would match no live event."""
        is_secret = field in self or self.for_reports._spans(text, field)
        return not (is_secret or MASK_OR_HASH.search(text))

    def to_json(self, value: Any, field: str) -> bytes:
        return to_json(self.mask_value(value, field))

    def mask_value(self, value: Any, field: str, named: Treatment | None = None) -> Any:
        """A copy without credential keys, and with its other secrets masked, at any depth.

        `named` is for the value of a name and value pair whose name is secret.
        """
        if not isinstance(value, _CONTAINERS):
            return self._mask_scalar(value, field, named or self.treatment(field))
        root = [value]
        # A stack, because JSON may nest deeper than Python recurses.
        pending: list[tuple[Any, Any, str, Treatment | None]] = [(root, 0, field, named)]
        while pending:
            parent, at, path, named = pending.pop()
            path = path[-_PATH_TAIL:]
            is_nested = isinstance(parent, list) and parent is not root
            container = parent[at]
            copy: Any = {} if isinstance(container, dict) else list(container)
            parent[at] = copy
            for key, item, inner, paired in self._contents(container, path, is_nested=is_nested):
                if isinstance(item, _CONTAINERS):
                    pending.append((copy, key, inner, named or paired))
                elif named or paired or isinstance(item, str) or inner in self or _is_long(item):
                    item = self._mask_scalar(item, inner, named or paired or self.treatment(inner))
                copy[key] = item
        return root[0]

    def _contents(
        self, container: Any, path: str, *, is_nested: bool
    ) -> Iterator[tuple[Any, Any, str, Treatment | None]]:
        """Each kept item's key or index, value and path, and the treatment of its paired name."""
        if not isinstance(container, dict):
            by_index = dict(self._named_items(container, is_nested=is_nested))
            yield from ((at, item, path, by_index.get(at)) for at, item in enumerate(container))
            return
        keys = tuple(container)
        is_small = sum(map(len, map(str, keys))) < _MAX_CACHED_CHARS
        members, pairs = (_cached_layout if is_small else _layout)(self, path, keys)
        by_key = {
            value_key: found
            for name_key, value_key in pairs
            if isinstance(name := container.get(name_key), str) and (found := self.treatment(name))
        }
        for (key, item), (shown, inner, is_dropped) in zip(container.items(), members, strict=True):
            if not is_dropped or (isinstance(item, dict) and not self.is_dropped(f"{inner}.")):
                yield shown, item, inner, by_key.get(key)

    def _mask_scalar(self, value: Any, field: str, treatment: Treatment | None) -> Any:
        if isinstance(value, str):
            return self._hide(value, treatment) if treatment else self.mask(value, field)
        if isinstance(value, bool) or value is None:
            return value
        is_number = isinstance(value, int | float)
        if treatment is Treatment.DROP and is_number and (value < _SHORTEST_PIN or value % 1):
            return value  # A measurement, as in `{"name": "token_refresh", "value": 3}`.
        if treatment or (_is_long(value) and secret_names.is_about_payment(field)):
            text = number_text(value)
            if (masked := self._mask_scalar(text, field, treatment)) != text:
                return masked
        return value

    def _hide(self, text: str, treatment: Treatment) -> str:
        if len(text) < 10 and text.lower() in PLACEHOLDERS:
            return text
        return self.keyed_hash(text) if treatment is Treatment.HASH else "*" * len(text)

    def _named_items(self, items: list[Any], *, is_nested: bool) -> Iterator[tuple[int, Treatment]]:
        """The value's index in `["Cookie", …]`, in a flat list of headers, or in arguments."""
        for index, (name, value) in enumerate(pairwise(items)):
            if not (isinstance(name, str) and _NAME.fullmatch(name)):
                continue
            # In `["password", "otp"]`, both are names.
            is_word = isinstance(value, str) and _LOWER_CASE_WORD.fullmatch(value) is not None
            is_pair = not (index % 2 or len(items) % 2) and (is_nested or not is_word)
            is_option = name.startswith("-") and not str(value).startswith("-")
            if (is_pair or is_option) and (found := self.treatment(name)):
                yield index + 1, found

    def _spans(self, text: str, field: str) -> Sequence[SecretSpan]:
        spans = (_spans if len(text) > _MAX_CACHED_CHARS else _cached_spans)(self, text)
        if not (spans and field):
            return spans
        if self._exempt_field.search(field):
            return ()
        return () if text.isdigit() and secret_names.is_other_identifier(field) else spans

    @cached_property
    def _exempt_field(self) -> re.Pattern[str]:
        return _any_run_of_keys(self.exempt, r"\Z")

    @cached_property
    def _above_exempt(self) -> re.Pattern[str]:
        return _any_run_of_keys(chain.from_iterable(map(ancestors, self.exempt)), r"\.\Z")

    @cached_property
    def _own_names(self) -> tuple[re.Pattern[str], ...]:
        hashed = _any_run_of_keys(self.hashed, r"\Z")
        return _any_run_of_keys(self.exempt), _any_run_of_keys(self.dropped), hashed

    @cached_property
    def _clue_pattern(self) -> re.Pattern[bytes]:
        return clue_pattern(self.clues, finds_email=self.hides_email)


def number_text(value: Any) -> str:
    """What is hashed for it, so that 7, 7.0 and "7" have one hash."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def may_be_paired(field: str) -> bool:
    return _PAIR_VALUE.fullmatch(_pair_word(field.rpartition(".")[2])) is not None


def name_value_pairs(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The paths such as `header.name` and `header.value`, where one's value names the other."""
    names: dict[tuple[str, str], list[str]] = {}
    values = []
    for path in paths:
        parent, _, key = path.rpartition(".")
        word = _pair_word(key)
        if found := _PAIR_NAME.fullmatch(word):
            names.setdefault((parent, found[1] or ""), []).append(path)
        elif found := _PAIR_VALUE.fullmatch(word):
            values.append(((parent, found[1] or ""), path))
    for owner, value in values:
        yield from ((name, value) for name in names.get(owner, ())[:4])


def _pair_word(key: str) -> str:
    return key.lower().replace("_", "")


def _any_run_of_keys(names: Iterable[str], followed_by: str = r"\.|\Z") -> re.Pattern[str]:
    """Letter case is ignored, and so are `-` and `_`: `api_key` also covers `apiKey`."""
    patterns = ("[-_]?".join(map(re.escape, re.sub("[-_]", "", name))) for name in names)
    any_name = "|".join(patterns) or "(?!)"
    return re.compile(rf"(?:^|\.)[-_]*+(?:{any_name})[-_]*+(?={followed_by})", re.I)


def _is_long(value: Any) -> bool:
    return isinstance(value, int | float) and value >= SMALLEST_CARD


def _layout(
    secrets: Secrets, path: str, keys: tuple[Any, ...]
) -> tuple[list[tuple[str, str, bool]], list[tuple[str, str]]]:
    """For an object: each key as it is shown, its path and whether it is dropped; and its pairs."""
    names = list(map(str, keys))
    paths = [f"{path}.{name}" if path else name for name in names]
    members = zip(map(secrets.mask, names), paths, map(secrets.is_dropped, paths), strict=True)
    return list(members), list(name_value_pairs(names))


def _treatment(secrets: Secrets, field: str) -> Treatment | None:
    exempt, dropped, hashed = secrets._own_names
    if field.endswith(".") and secrets._above_exempt.search(field):
        return None  # Its keys are judged one by one.
    field = exempt.sub("._", field)
    if hashed.search(field):
        return Treatment.HASH
    if dropped.search(field):
        return Treatment.DROP
    return secret_names.treatment_of(field)


def _spans(secrets: Secrets, text: str) -> Sequence[SecretSpan]:
    """The secrets of a text in order, with overlapping ones joined."""
    if not secrets._clue_pattern.search(text.encode(errors="surrogatepass").lower()):
        return ()
    found = _find_secrets(secrets, text, _MAX_ESCAPE_LEVELS)
    spans: list[SecretSpan] = []
    for span in sorted(found, key=lambda each: (each.start, -each.end, each.hashed is not None)):
        if not spans or span.start >= spans[-1].end:
            spans.append(span)
        elif span.end > spans[-1].end:
            spans[-1] = SecretSpan(spans[-1].start, span.end)
    return spans


def _find_secrets(secrets: Secrets, text: str, levels: int) -> Iterator[SecretSpan]:
    """Spans may overlap. Escaped text, such as a URL inside a URL, is searched decoded too."""
    yield from find_by_name(text, secrets.treatment)
    yield from find_by_look(text, finds_email=secrets.hides_email)
    if levels and ("%" in text or "\\" in text):
        decoded, escaped_position = unescape(text)
        if len(decoded) < len(text):
            for start, end, hashed in _find_secrets(secrets, decoded, levels - 1):
                yield SecretSpan(escaped_position(start), escaped_position(end), hashed)


_cached_treatment = lru_cache(maxsize=20_000)(_treatment)
_cached_layout = lru_cache(maxsize=512)(_layout)
_cached_spans = lru_cache(maxsize=4096)(_spans)

DEFAULT_SECRETS = Secrets()
