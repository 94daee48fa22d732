"""The rewrites that give a value the same text live and in the archive, with no secret in it."""

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.arrow.arrays import to_mask
from rulecast_stream.columns.arrow.cells import to_cells
from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.keyed_hash import HASH_CHARS
from rulecast_stream.columns.masking import hash_strings, mask_columns, suspect_rows
from rulecast_stream.columns.request_columns import Part, read_parts
from rulecast_stream.columns.secrets import Secrets

EMAIL = "{email}"  # In a route. Rules read the address itself, so none can match this.

_PLAIN_EMAIL = r"^[\w.+-]+@([\w-]+\.)+[A-Za-z]{2,}$"
_EMAIL_IN_ROUTE = r"[^/=;]+@[^/;]+\.\pL{2,}"
_IMAGE_ROUTE = r"^[^@]*@\dx\.\w+$"  # As in /logo@2x.png.
_FILE_ENDING = r"\.(png|jpe?g|svg|gif|webp|service)$"


def redact(secrets: Secrets, columns: Columns) -> Columns:
    """As the archiver masks it, and then as a report does. What is masked already stays."""
    field = columns.fields[0]
    if len(suspect_rows(columns, field, np.ones(columns.rows, np.bool_), secrets.for_reports)):
        mask_columns(columns, secrets)
        if field not in secrets:
            _hash_plain_emails(columns, secrets)
            mask_columns(columns, secrets.for_reports)
    return columns


def hash_whole(secrets: Secrets, columns: Columns) -> Columns:
    hash_strings(columns, 0, secrets)
    return columns


def read_family(columns: Columns) -> Columns:
    return read_parts(columns.cells, columns.slots, [Part(columns.fields[0], "family")])[0]


def replace_emails(routes: Columns) -> Columns:
    """So that all people share one route, as they do where it has an id."""
    if b"@" in routes.text:
        texts = routes.strings(0)
        replaced = pc.replace_substring_regex(texts, _EMAIL_IN_ROUTE, EMAIL)
        is_file = pc.match_substring_regex(texts, _IMAGE_ROUTE)
        to_cells(pc.if_else(is_file, texts, replaced), routes).write_to(routes, 0, None)
    return routes


def _hash_plain_emails(columns: Columns, secrets: Secrets) -> None:
    """Every account may be an e-mail address, so these skip the search for secrets."""
    if b"@" not in columns.text or secrets.can_quote("name@example.com", columns.fields[0]):
        return
    texts = columns.strings(0)
    is_plain = to_mask(pc.match_substring_regex(texts, _PLAIN_EMAIL))
    rows = np.flatnonzero(is_plain & ~to_mask(pc.match_substring_regex(texts, _FILE_ENDING)))
    if len(rows):
        emails = pc.ascii_lower(texts.take(rows)).cast("large_binary").to_pylist()
        first = columns.add_text(secrets.keyed_hash.hash_exactly(emails))
        starts = first + HASH_CHARS * np.arange(len(rows))
        columns.spans[0, rows] = np.column_stack([starts, starts + HASH_CHARS])
