"""Numbers that people can read and rules cannot."""

import pyarrow as pa
import pyarrow.compute as pc

# 1,234 and 1 234, +5, .5, 007, $5, 5%, (5), 5 ms.
_FORMATTED = (
    r"^[\s\pZ]*[(+\x{2212}'-]?\p{Sc}?[\pZ-]?[.,]?\p{Nd}[\p{Nd}.,'\x{2019}\x{ff0e}\pZ]*"
    r"(?:[eE][+-]?\d+)?(?:[%\p{Sc}]|°?\pL{1,3})?[)-]?[\s\pZ]*$"
)
# Of those, what a spreadsheet makes of a number when it formats one.
_SPREADSHEET = r"[(%\x{2212}\p{Sc}]|\d[,'\x{2019}\pZ]\d{3}|\d-$"

ADVICE = "write numbers plainly, as in 1234.5"


def formatted_numbers(texts: pa.Array) -> pa.Array:
    """Those among texts that are no JSON numbers."""
    return texts.filter(pc.match_substring_regex(texts, _FORMATTED))


def spreadsheet_numbers(texts: pa.Array) -> pa.Array:
    dressed = formatted_numbers(texts)
    return dressed.filter(pc.match_substring_regex(dressed, _SPREADSHEET))
