"""Recognising numbers formatted for people, such as $1,234, which rules cannot compare."""

import pyarrow as pa
import pyarrow.compute as pc

# 1,234 and 1 234, +5, .5, 007, $5, 5%, (5), 5 ms.
_FORMATTED = (
    r"^[\s\pZ]*[(+\x{2212}'-]?\p{Sc}?[\pZ-]?[.,]?\p{Nd}[\p{Nd}.,'\x{2019}\x{ff0e}\pZ]*"
    r"(?:[eE][+-]?\d+)?(?:[%\p{Sc}]|°?\pL{1,3})?[)-]?[\s\pZ]*$"
)
# The subset that a spreadsheet's number formats produce.
_SPREADSHEET = r"[(%\x{2212}\p{Sc}]|\d[,'\x{2019}\pZ]\d{3}|\d-$"

ADVICE = "write numbers plainly, as in 1234.5"


def formatted_numbers(texts: pa.Array) -> pa.Array:
    """The texts that look like numbers. The caller has left out valid JSON numbers."""
    return texts.filter(pc.match_substring_regex(texts, _FORMATTED))


def spreadsheet_numbers(texts: pa.Array) -> pa.Array:
    formatted = formatted_numbers(texts)
    return formatted.filter(pc.match_substring_regex(formatted, _SPREADSHEET))
