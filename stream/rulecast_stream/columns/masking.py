"""Masking the secrets of a batch. A kernel picks the few cells that `Secrets` must search."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.json_text import load_exactly, to_json
from rulecast_stream.columns.kernels.cells import ARRAY, NUMBER, STRING
from rulecast_stream.columns.kernels.clues import ClueTable, build_clue_table, find_suspects
from rulecast_stream.columns.keyed_hash import HASH_CHARS
from rulecast_stream.columns.secret_names import Treatment, is_about_payment
from rulecast_stream.columns.secret_texts import SMALLEST_CARD
from rulecast_stream.columns.secrets import Secrets, name_value_pairs, number_text
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER

# What may be a hash already, grouped digits, or a placeholder such as "null".
_NOT_PLAIN = r"^(~|[0-9]+[ -][0-9 -]*$|[A-Za-z-]{0,9}$)"
_UTF8 = "utf-8", "surrogatepass"  # A Python string in a cell may hold half a pair.


def mask_columns(columns: Columns, secrets: Secrets) -> None:
    """Masks and hashes cells in place. Fields that are to be dropped are left to the caller.

    The span of an array, and of a number past 2^53, must point at its JSON text.
    """
    kinds = columns.kinds
    hashed, dropped, about_payment, pairs = _slots_by_name(columns.fields, secrets)
    has_text = kinds == STRING
    has_text |= kinds == ARRAY
    has_text[dropped] = has_text[hashed] = False
    slots, rows = np.divmod(
        _keep_suspects(columns, np.flatnonzero(has_text), secrets), columns.rows
    )
    suspects = {slot: rows[slots == slot] for slot in set(slots.tolist())}
    for name_slot, value_slot in pairs:
        if name_slot in suspects:
            rows = suspects[name_slot]
            names = columns.span_texts(name_slot * columns.rows + rows).to_pylist()
            for treatment in Treatment:
                named = rows[[secrets.treatment(name) is treatment for name in names]]
                _mask_cells(columns, value_slot, named, secrets, treatment)
    is_long = (kinds[about_payment] == NUMBER) & (columns.numbers[about_payment] >= SMALLEST_CARD)
    for index in np.flatnonzero(is_long.any(axis=1)):
        _mask_cells(columns, about_payment[index], np.flatnonzero(is_long[index]), secrets)
    suspects |= {slot: np.arange(columns.rows) for slot in hashed.tolist()}
    for slot, rows in suspects.items():
        _mask_cells(columns, slot, rows, secrets)


def hash_strings(columns: Columns, slot: int, secrets: Secrets) -> None:
    """Hashes a slot's strings in place, whatever its field is called."""
    rows = np.flatnonzero(columns.kinds[slot] == STRING)
    _mask_cells(columns, slot, rows, secrets, Treatment.HASH)


def suspect_rows(columns: Columns, field: str, wanted: Mask, secrets: Secrets) -> Indexes:
    """The wanted rows whose string `mask_columns` may change."""
    slot = columns.slots[field]
    rows, first = np.flatnonzero(wanted & (columns.kinds[slot] == STRING)), slot * columns.rows
    return rows if field in secrets else _keep_suspects(columns, first + rows, secrets) - first


def mask_json_objects(texts: Sequence[bytes], secrets: Secrets) -> list[bytes]:
    """Masks JSON objects whose keys are whole paths. One with no secret keeps its spelling."""
    columns = Columns([""], len(texts))
    columns.spans[0] = add_texts(columns, texts)
    masked = list(texts)
    for row in _keep_suspects(columns, np.arange(len(texts)), secrets).tolist():
        masked[row] = _mask_json(texts[row], "", secrets)
    return masked


def _keep_suspects(columns: Columns, cells: Indexes, secrets: Secrets) -> Indexes:
    text, spans = columns.cells.text, columns.spans.reshape(-1, 2).take(cells, axis=0)
    return cells[find_suspects(text, spans, _clue_table(secrets), finds_email=secrets.hides_email)]


@lru_cache(maxsize=8)
def _clue_table(secrets: Secrets) -> ClueTable:
    return build_clue_table(secrets.clues)


@lru_cache(maxsize=32)
def _slots_by_name(
    fields: tuple[str, ...], secrets: Secrets
) -> tuple[Indexes, Indexes, Indexes, list[tuple[int, int]]]:
    hashed, dropped, about_payment = (
        np.flatnonzero(list(map(test, fields)))
        for test in (secrets.is_hashed, secrets.is_dropped, is_about_payment)
    )
    slots = {field: slot for slot, field in enumerate(fields)}
    pairs = [(slots[name], slots[value]) for name, value in name_value_pairs(fields)]
    return hashed, dropped, about_payment, pairs


def _mask_cells(
    columns: Columns, slot: int, rows: Indexes, secrets: Secrets, named: Treatment | None = None
) -> None:
    field, kinds = columns.fields[slot], columns.kinds[slot, rows]
    is_hashed = (named or secrets.treatment(field)) is Treatment.HASH
    if len(numbers := rows[kinds == NUMBER]):
        shown = [
            number_text(each) if is_hashed else secrets.mask_value(each, field, named)
            for each in _exact_numbers(columns, slot, numbers)
        ]
        changed = numbers[[isinstance(each, str) for each in shown]]
        texts = [each.encode() for each in shown if isinstance(each, str)]
        columns.kinds[slot, changed] = STRING
        columns.spans[slot, changed] = add_texts(columns, texts)
    strings = rows[kinds == STRING]
    if is_hashed:
        strings = _hash_plain_strings(columns, slot, np.append(strings, numbers), secrets)
    _replace_texts(
        columns,
        slot,
        strings,
        lambda text: secrets.mask_value(text.decode(*_UTF8), field, named).encode(*_UTF8),
    )
    arrays = rows[kinds == ARRAY]
    _replace_texts(columns, slot, arrays, lambda text: _mask_json(text, field, secrets, named))


def _replace_texts(
    columns: Columns, slot: int, rows: Indexes, mask: Callable[[bytes], bytes]
) -> None:
    texts = [bytes(columns.text[start:end]) for start, end in columns.spans[slot, rows].tolist()]
    by_text = {text: mask(text) for text in set(texts)}
    if (masked := [by_text[text] for text in texts]) != texts:
        columns.spans[slot, rows] = add_texts(columns, masked)


def _exact_numbers(columns: Columns, slot: int, rows: Indexes) -> list[float | int]:
    doubles = columns.numbers[slot, rows]
    numbers: list[float | int] = doubles.tolist()
    for index in np.flatnonzero(np.abs(doubles) > MAX_WHOLE_NUMBER).tolist():
        start, end = columns.spans[slot, rows[index]]
        numbers[index] = load_exactly(bytes(columns.text[start:end]))
    return numbers


def _hash_plain_strings(columns: Columns, slot: int, rows: Indexes, secrets: Secrets) -> Indexes:
    """Most events can have a session id, so these skip `Secrets`. Returns the other rows."""
    encoded = columns.span_texts(slot * columns.rows + rows).dictionary_encode()
    distinct, codes = encoded.dictionary.cast("large_binary"), encoded.indices.to_numpy()
    is_plain = ~pc.match_substring_regex(distinct, _NOT_PLAIN).to_numpy(zero_copy_only=False)[codes]
    first = columns.add_text(secrets.keyed_hash.hash_exactly(distinct.to_pylist()))
    starts = first + HASH_CHARS * codes[is_plain].astype(np.int64)
    columns.spans[slot, rows[is_plain]] = np.column_stack([starts, starts + HASH_CHARS])
    others: Indexes = rows[~is_plain]
    return others


def _mask_json(text: bytes, field: str, secrets: Secrets, named: Treatment | None = None) -> bytes:
    value = load_exactly(text)
    masked = to_json(secrets.mask_value(value, field, named))
    # A repeated key's first value is not parsed, and so not masked. Its quotes give it away.
    is_whole = masked.count(b'"') >= text.count(b'"')
    return text if is_whole and masked == to_json(value) else masked


def add_texts(columns: Columns, texts: Sequence[bytes]) -> Indexes:
    """Returns each text's span."""
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = sizes.cumsum() + columns.add_text(b"".join(texts))
    return np.column_stack([ends - sizes, ends])
