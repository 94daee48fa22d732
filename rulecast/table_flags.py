"""Verdicts for a whole table."""

import warnings
from typing import Any

import numpy as np

from rulecast_stream.archive.reader import ArchiveRows, read_rows
from rulecast_stream.columns.columns import Mask
from rulecast_stream.columns.values import names_any
from rulecast_stream.core.text import format_names
from rulecast_stream.datasets.readers.frames import record_batches
from rulecast_stream.rules.evaluator import Evaluator, rows_at_once


def flag_table(table: Any, evaluator: Evaluator) -> Mask:
    """One verdict for each row. Archived rows are judged with their own time and topic."""
    flags = [np.zeros(0, np.bool_)]
    topics = evaluator.document.topics
    has_a_field = not evaluator.document.needs_a_field
    for rows in map(read_rows, record_batches(table, evaluator.fields, rows_at_once(evaluator))):
        columns = rows.columns(evaluator.fields)
        has_a_field = (
            has_a_field or bool(columns.kinds.any()) or names_any(rows.fields(), columns.fields)
        )
        if isinstance(rows, ArchiveRows):
            flagged = evaluator.evaluate(columns, rows.times_ms()).flagged
            flags.append(flagged & rows.in_topics(topics) if topics else flagged)
        else:
            flags.append(evaluator.evaluate(columns).flagged)
    if len(flags) > 1 and not has_a_field:
        message = f"the table has none of the rules' fields ({format_names(evaluator.fields)})"
        warnings.warn(message, stacklevel=3)
    return np.concatenate(flags)
