"""Numbers, shares and quoted text, as rules and reasons show them to a person."""

from rulecast_stream.columns.values import MAX_WHOLE_NUMBER
from rulecast_stream.core.text import one_line

MAX_QUOTED_CHARS = 200
HIDDEN = "(secret)"

_QUOTED_IN_WORDS = 80


def format_number(number: float) -> str:
    """The shortest exact form, without a trailing ".0"."""
    return repr(plain_number(float(number)))


def plain_number(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) <= MAX_WHOLE_NUMBER else number


def format_share(share: float) -> str:
    """A percentage with two significant digits, or with more where they would round to 100."""
    percent = float(f"{share * 100:.2g}") if share < 0.99 else round(share * 100, 4)
    return f"{percent:.8f}".rstrip("0").rstrip(".") + "%"


def cut(text: str, limit: int = MAX_QUOTED_CHARS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quote(text: str) -> str:
    """One short line, in which no text can close the quotes."""
    escaped = cut(text, _QUOTED_IN_WORDS).replace("\\", "\\\\").replace('"', '\\"')
    return f'"{one_line(escaped)}"'


def format_item(text: str) -> str:
    """A list's item. A rule reads 200 and "200" alike, so neither is quoted."""
    is_bare = text in ("true", "false") or text.isdecimal()
    return cut(text) if is_bare else quote(text)
