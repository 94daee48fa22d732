"""What role recognition looks at in a field: the words of its name, and some of its values."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats, Mask
from rulecast_stream.columns.kernels.cells import FALSE, NUMBER, STRING, TRUE
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE, FieldSample
from rulecast_trainer.features.recognition import name_words

MOST = 0.8
_PROBE_ROWS = 300
_PROBE_CHARS = 2000


class FieldProbe:
    """Values are read on first use, since a name alone rules out most fields."""

    def __init__(self, sample: FieldSample) -> None:
        self.sample, self.field = sample, sample.field
        words = [word for key in self.field.split(".") for word in name_words(key) if word]
        self.words = set(words)
        self.name = " ".join(words)  # `userIdentity.principalId`: "user identity principal id".

    def has_word(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.words)

    @cached_property
    def filled(self) -> Mask:
        """The rows with a number, a boolean, or a text other than "" and a log's "-"."""
        columns, kinds = self.sample.columns, self.sample.kinds
        strings = np.flatnonzero(kinds == STRING)
        starts, ends = columns.spans[columns.slots[self.field], strings].T
        is_dash = (ends - starts == 1) & (columns.cells.text[starts] == ord("-"))
        filled: Mask = (kinds == NUMBER) | (kinds == TRUE) | (kinds == FALSE)
        filled[strings] = (ends > starts) & ~is_dash
        return filled

    @cached_property
    def count(self) -> int:
        return int(self.filled.sum())

    @property
    def coverage(self) -> float:
        return self.count / max(self.sample.columns.rows, 1)

    @property
    def has_enough(self) -> bool:
        """Whether there are enough values to speak for a role without the help of a name."""
        return self.count >= min(MIN_ROWS_TO_QUOTE, self.sample.columns.rows // 2 + 1)

    @cached_property
    def is_text(self) -> bool:
        return self.sample.kind_share(STRING) > MOST and self.count > 0

    @cached_property
    def is_boolean(self) -> bool:
        return bool(self.texts) and {text.lower() for text in self.texts} <= {"true", "false"}

    @cached_property
    def texts(self) -> list[str]:
        texts = self._probed.as_texts(self.field).drop_null().to_pylist()
        return [text[:_PROBE_CHARS] for text in texts]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.texts))

    @cached_property
    def numbers(self) -> Floats:
        """Empty unless most values are numbers."""
        numbers = self._probed.as_numbers(self.field)
        known = numbers[~np.isnan(numbers)]
        return known if len(known) >= MOST * len(numbers) else known[:0]

    def share(self, *patterns: re.Pattern[str]) -> float:
        found = sum(any(each.match(text) for each in patterns) for text in self.texts)
        return found / max(len(self.texts), 1)

    @cached_property
    def _probed(self) -> Columns:
        rows = np.flatnonzero(self.filled)
        if len(rows) > _PROBE_ROWS:  # Evenly spaced rows could all be one health check's.
            rows = np.random.default_rng(0).choice(rows, _PROBE_ROWS, replace=False)
        return self.sample.columns.take(rows, [self.field])


# How well a field suits a role, to be compared with other fields. None: not at all.
Rank = tuple[float, ...] | None
Ranker = Callable[[FieldProbe], Rank]
