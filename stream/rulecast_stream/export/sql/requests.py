"""SQL that reads a string as a route, a family, punctuation or an address.

It follows `columns/request_parts.py` and `columns/addresses.py`. Each pattern means the same in
RE2, PostgreSQL and Java, so none looks around or is lazy, and none makes Java backtrack far.
"""

from collections.abc import Callable, Collection, Iterator

from rulecast_stream.columns.addresses import FIRST_IPV4
from rulecast_stream.columns.request_parts import (
    BEFORE_CRAWLER,
    CONTROL,
    ID,
    IN_EVERY_BROWSER,
    MARKS,
    NO_FAMILY,
)
from rulecast_stream.export.language import address_text
from rulecast_stream.export.sql.dialects import Dialect

_NOT_IN_WORD, _NOT_DIGITS = "[^A-Za-z0-9_%-]", "[A-Za-z_%-]*"
_ID_WORD = f"(?:{_NOT_DIGITS}[0-9]{_NOT_DIGITS}[0-9][A-Za-z0-9_%-]*|[0-9])"
_NAME = "([A-Za-z](?:[A-Za-z0-9_-]*[A-Za-z])?)"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = rf"{_OCTET}(?:[.]{_OCTET}){{3}}\z"
_GROUPS = "(?:[0-9A-Fa-f]{1,4}(?::[0-9A-Fa-f]{1,4}){0,7})"


class RequestReaders:
    """Each reader gives NULL for NULL. `unique_name` names a value that is used several times."""

    def __init__(self, dialect: Dialect, unique_name: Callable[[], str]) -> None:
        self._dialect = dialect
        self._unique_name = unique_name

    def route(self, url: str) -> str:
        # A match takes the character after an id, so the second pass finds an id that follows one.
        mask = (rf"(^|{_NOT_IN_WORD}){_ID_WORD}({_NOT_IN_WORD}|\z)", rf"\1{ID}\2")
        steps = ("^[?#]", "/?"), ("(?s)[?#].*", ""), mask, mask
        return self._replace(f"{self._target(url)} || '?'", *steps)

    def punctuation(self, url: str) -> str:
        """The URL's data, for `marks_pattern`: no separators, and no escape within an escape."""
        return self._replace(
            self._target(url),
            ("^([^/?])", r"?\1"),
            ("(?s)/|([?].*)", r" \1"),
            ("^([^?]*)[?]?([^&=]*)=?|&([^&=]*)=?", r"\1 \2\3 "),
            ("%(?:25)+", "%"),
        )

    def family(self, agent: str) -> str:
        extract = self._dialect.extract
        names = self._replace(agent, (f"[(][^)]*|/[^ (]*|{_NAME}", r" \1 "))
        others = self._replace(names, (f" (?:{'|'.join(sorted(IN_EVERY_BROWSER))}) ", ""))
        choices = (
            extract(agent, f"{BEFORE_CRAWLER}[^A-Za-z]*{_NAME}"),
            extract(f"{others} || {names}", _NAME),
            f"CASE WHEN {agent} IS NOT NULL THEN '{NO_FAMILY}' END",
        )
        return f"coalesce({', '.join(choices)})"

    def address(self, text: str) -> str:
        """As `address_text` writes it. The engines' own parsers take short forms, or raise."""
        matches, mapped = self._dialect.matches, address_text(FIRST_IPV4)[:-8]
        tail = self._ipv4_hex(self._replace(text, ("^.*:", "")))
        with_tail = f"{self._dialect.extract(text, '^(.*:)')} || {tail}"
        all_hex = self._replace(with_tail, (r"(....)\z", r":\1"))
        has_tail = matches(text, f"^[0-9A-Fa-f:]*:{_IPV4}")
        groups = f"CASE WHEN {has_tail} THEN {all_hex} ELSE {text} END"
        ipv6 = self._let(self._let(groups, self._padded_groups), _with_zeros)
        return (
            f"CASE WHEN {matches(text, '^' + _IPV4)} THEN '{mapped}' || {self._ipv4_hex(text)} "
            f"WHEN {matches(text, '^[0-9A-Fa-f]{0,4}:')} THEN {ipv6} END"
        )

    def _target(self, url: str) -> str:
        protocol = r" HTTP/[0-9](?:[.][0-9])?\z"
        return self._replace(url, (protocol, ""), ("^(?:[A-Z]+ )?(?:[A-Za-z]+://[^/?#]*)?", ""))

    def _ipv4_hex(self, text: str) -> str:
        syntax = self._dialect.syntax
        bits = " + ".join(
            f"{syntax['safe cast']}(split_part({text}, '.', {n}) AS BIGINT) * {256 ** (4 - n)}"
            for n in range(1, 5)
        )
        return f"lpad(lower({syntax['hex'].format(x=bits)}), 8, '0')"

    def _padded_groups(self, groups: str) -> str:
        """Four digits for each group, and a star for the groups that are left out."""
        is_valid = self._dialect.matches(groups, rf"^(?:{_GROUPS}|{_GROUPS}?::{_GROUPS}?)\z")
        steps = ("::", "*"), ("([0-9a-f]+)", r"000\1"), (r"0*([0-9a-f]{4})(?::|([*])|\z)", r"\1\2")
        return f"CASE WHEN {is_valid} THEN {self._replace(f'lower({groups})', *steps)} END"

    def _let(self, value: str, use: Callable[[str], str]) -> str:
        name = self._unique_name()
        return self._dialect.bind(name, {"part": value}, use(f"{name}.part"))

    def _replace(self, x: str, *steps: tuple[str, str]) -> str:
        for pattern, replacement in steps:
            x = self._dialect.replace(x, pattern, replacement)
        return x


def address_prefixes(first: int, last: int) -> Iterator[str]:
    """The fewest starts of an address's text that cover a range, and nothing else."""
    while first <= last:
        aligned_bits = (first & -first).bit_length() - 1 if first else 128
        digits = min(aligned_bits, (last - first + 1).bit_length() - 1) // 4
        yield address_text(first)[: 32 - digits]
        first += 16**digits


def marks_pattern(marks: Collection[str], *, listed: bool) -> str:
    """Finds a mark that is listed, or one that is not. Empty if there can be no such mark."""
    wanted = [mark for mark in MARKS if (mark in marks) == listed]
    choices = [r"[\x00-\x1f\x7f]|%(?:[01][0-9A-Fa-f]|7[Ff])" for mark in wanted if mark == CONTROL]
    if singles := [mark for mark in wanted if len(mark) == 1]:
        choices.append(_plain_or_escaped(singles))
    doubles = (mark[0] for mark in wanted if len(mark) == 2 and mark[0] not in singles)
    return "|".join([*choices, *(f"(?:{_plain_or_escaped([mark])}){{2}}" for mark in doubles)])


def _plain_or_escaped(marks: list[str]) -> str:
    plain = "".join("\\" + mark for mark in marks)
    codes = dict.fromkeys(f"{ord(mark):{case}}" for mark in marks for case in "xX")
    return f"[{plain}]|%(?:{'|'.join(codes)})"


def _with_zeros(padded: str) -> str:
    size = f"length({padded})"
    expanded = f"replace({padded}, '*', repeat('0', 33 - {size}))"
    has_room = f"{padded} LIKE '%*%' AND {size} < 32"
    return f"CASE WHEN {size} = 32 THEN {padded} WHEN {has_room} THEN {expanded} END"
