"""Putting values, counts and names into one-line messages."""

import difflib
import reprlib
from collections.abc import Iterable, Sequence

NOT_UTF8 = "not UTF-8 text; save it as UTF-8"
MAX_NAMES_SHOWN = 5
_short_repr = reprlib.Repr()
_short_repr.maxstring = _short_repr.maxother = 60
_short_repr.maxlevel = 2


def shorten(value: object) -> str:
    """Show a value in an error message, on one line and at a bounded length."""
    return _short_repr.repr(value)


def pluralize(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Sequence[str], limit: int = MAX_NAMES_SHOWN) -> str:
    """Show the first few names."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(shorten, names[:limit])) + more


def suggestion(name: str, known: Iterable[str]) -> str:
    """Give "; did you mean ...?" where a known name is close, and nothing otherwise."""
    by_folded = {each.casefold(): each for each in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""


def one_line(text: str) -> str:
    """Escape line breaks, terminal codes and whatever else does not print as itself."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
