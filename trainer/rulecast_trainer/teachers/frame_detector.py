"""A teacher that takes a data frame's own values, such as a pipeline that begins with encoders.

Rules see less than it does: they cannot tell rare values apart, or read a time or a secret. So a
real event is scored from its original row, and that score travels beside its features. A synthetic
row has features only, and gets each value from a real row whose feature is the same.
"""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from rulecast_stream.archive.column_names import fields_by_column
from rulecast_stream.columns.columns import Columns, Floats, Indexes
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.text import format_names
from rulecast_stream.datasets.readers.frames import to_table
from rulecast_trainer.features.encoding import Feature, NumericFeature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.given_features import is_worth_guarding, possible_features
from rulecast_trainer.features.selection import FeatureSelection
from rulecast_trainer.teachers import frames
from rulecast_trainer.teachers.column_probe import ColumnProbe, Donors
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.frames import Frame
from rulecast_trainer.teachers.given import fields_in_order

ROW_FIELD = "rulecast_row"  # Leads from a sampled event back to its row of the caller's frame.
UNUSED = "the teacher does not use it"

_POOR_F1 = 0.8
_MAX_INNER_FIELDS = 20
_TRIAL_ROWS = 256
_BLOCK_ROWS = 10_000  # A dense one-hot encoding can have thousands of columns.


class Carried(NumericFeature, frozen=True):
    """A number that is encoded beside the features, and that no rule may use."""

    reader: Callable[[Columns], Floats]

    @classmethod
    def of(cls, field: str, reader: Callable[[Columns], Floats]) -> "Carried":
        return cls(reading="number", field=field, gaps="none", floor=0, reader=reader)

    def read(self, columns: Columns) -> Floats:
        return self.reader(columns)


class FrameDetector(FittedDetector):
    """`data` is the caller's frame or table. For files it is None, and frames are built."""

    def __init__(self, fitted: Any, data: Any = None) -> None:
        super().__init__(fitted)
        self._frame = None if data is None else frames.as_frame(data)
        self.table = None  # What to train from in place of `data`.
        if data is not None:
            self.table = to_table(data).append_column(ROW_FIELD, pa.array(np.arange(len(data))))
        # The columns that are not named as their fields are, in a frame that came from the archive.
        held = fields_by_column([] if data is None else frames.column_names(self._frame))
        self._renamed = {name: field for name, (field, *_) in held.items() if field != name}
        self.carried: list[Feature] = []
        # The fields that it uses, and that rules see less of than it does.
        self.unreadable: list[str] = []
        self.partly_read: list[str] = []
        self._types: dict[str, frames.ColumnType] = {}
        self._as_input: Callable[[Frame], Any] = _unchanged
        self._donors: dict[int, Donors] = {}  # By the column's position, in the features' order.
        self._scored: Columns | None = None  # The sample, until `encode` has asked for its scores.

    def select_features(self, samples: Mapping[str, FieldSample]) -> FeatureSelection:
        """A feature for each field that changes its score, and that rules may read."""
        columns = next(iter(samples.values())).columns if samples else Columns([], 0)
        names = self._input_names([field for field in samples if field != ROW_FIELD])
        if self._frame is None:
            self._types = {name: frames.column_type(samples[name]) for name in names}
        else:
            self._frame = frames.select(self._frame, names)
        self._sample = self._originals(columns)
        self._as_input = self._find_input_form(samples)
        self.sample_scores = self._score_events(columns)
        self._scored = columns
        selection = self._choose_features(self._as_fields(names), samples, columns)
        # A scan reads only the features' fields.
        unread = [name for name in self._types if name in selection.left_out]
        self.carried = [Carried.of(name, _zeros) for name in unread]
        self.carried.append(Carried.of(ROW_FIELD, self._score_events))
        return selection

    def score(self, rows: Floats) -> Floats:
        """For real events, which carry their score."""
        return rows[:, -1].copy()

    def score_sampled(self, rows: Indexes) -> Floats:
        """Score these rows of the sample as a batch of their own."""
        return self.score_input(self._as_input(frames.take(self._sample, rows)))

    def score_synthetic(self, rows: Floats, random: np.random.Generator) -> Floats:
        columns = zip(self._donors.items(), rows.T, strict=False)  # The carried ones come last.
        drawn = {position: donors.draw(values, random) for (position, donors), values in columns}
        return self._score_mixed(random.integers(len(self._sample), size=len(rows)), drawn)

    def shortfall(self, fidelity: Mapping[str, float] | None) -> str | None:
        """Why the rules follow it poorly, or may do so if that was not measured."""
        if fidelity and fidelity["f1"] >= _POOR_F1:
            return None
        causes = []
        if self.unreadable:
            causes.append(f"no rule can read {format_names(self.unreadable)}")
        if self.partly_read and fidelity:
            names = format_names(self.partly_read)
            causes.append(f"rules see only a part of {names}, such as common values or a length")
        if not causes:
            return None
        extent = (
            f"follow it only in part (F1 {fidelity['f1']:.2f})" if fidelity else "may not follow it"
        )
        return f"the teacher sees more than the rules, which {extent}: {'; '.join(causes)}"

    def _input_names(self, fields: list[str]) -> list[str]:
        """A secret or excluded column of a frame still goes to a teacher that names it."""
        present = fields if self._frame is None else frames.column_names(self._frame)
        if not self.fields:
            is_nested = {field.partition(".")[0] for field in fields}.__contains__
            held = zip(present, self._as_fields(present), strict=True)
            kept = [name for name, field in held if field in fields or is_nested(field)]
            return fields_in_order(self.name, self.width, kept)
        # A column that the pipeline drops, such as the label, need not be there.
        return [name for name in self.fields if name in present] or self.choose_fields(present)

    def _as_fields(self, names: list[str]) -> list[str]:
        return [self._renamed.get(name, name) for name in names]

    def _originals(self, columns: Columns) -> Frame:
        if self._frame is not None:
            return frames.take(self._frame, columns.as_numbers(ROW_FIELD).astype(np.int64))
        return frames.from_columns(columns, self._types)

    def _find_input_form(self, samples: Mapping[str, FieldSample]) -> Callable[[Frame], Any]:
        """Only trying tells whether a teacher that knows no names takes a matrix, or one text."""
        names = frames.column_names(self._sample)
        fields = self._as_fields(names)
        has_text = any(each not in samples or samples[each].kind_share(STRING) for each in fields)
        forms: list[Callable[[Frame], Any]] = [_unchanged]
        if not self.fields:
            forms.insert(0, np.asarray if has_text else frames.to_floats)
            forms += [_only_column] * (len(names) == 1)
        head = frames.take(self._sample, np.arange(min(len(self._sample), _TRIAL_ROWS)))
        errors = []
        for form in forms:
            try:
                self.score_input(form(head))
            except (InvalidSettings, pa.ArrowException) as error:
                errors.append(error)
            else:
                return form
        if self.fields:
            self.choose_fields(names)  # A missing field is the likeliest cause.
        advice = "" if self._frame is not None else "; a data frame would keep its columns' dtypes"
        raise InvalidSettings(f"{errors[0]}{advice}") from errors[0]

    def _score_events(self, columns: Columns) -> Floats:
        if columns is self._scored:
            self._scored = None
            return self.sample_scores
        frame, order = self._originals(columns), np.arange(columns.rows)
        if self._frame is not None:  # A step may look at the rows around one.
            order = np.argsort(columns.as_numbers(ROW_FIELD))
        scores = np.empty(columns.rows)
        scores[order] = self.score_input(self._as_input(frames.take(frame, order)))
        return scores

    def _score_mixed(self, rows: Indexes, others: Mapping[int, Indexes]) -> Floats:
        scores = []
        for first in range(0, len(rows), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            replaced = {position: each[block] for position, each in others.items()}
            mixed = frames.mix(self._sample, rows[block], replaced)
            scores.append(self.score_input(self._as_input(mixed)))
        return np.concatenate(scores)

    def _choose_features(
        self, names: list[str], samples: Mapping[str, FieldSample], columns: Columns
    ) -> FeatureSelection:
        """For each column, the one feature that tells most of what the teacher reads in it."""
        selection = FeatureSelection()
        probe = ColumnProbe(self._score_mixed, self.sample_scores, len(names))
        for position, name in enumerate(names):
            fields, options = _fields_in_column(name, names, samples), list[Feature]()
            is_category = frames.is_category(self._sample, position)
            for field in fields:
                ignores_order = partial(probe.ignores_order, position)
                found = possible_features(samples[field], is_category, ignores_order)
                if isinstance(found, str):
                    selection.left_out[field] = found
                else:
                    options += found
            donors = [Donors(feature.read(columns)) for feature in options]
            effect, *losses = probe.changes(position, donors)
            if effect == 0:
                selection.left_out |= dict.fromkeys(fields, UNUSED)
            elif not options:
                self.unreadable.append(name)
            else:
                best = int(np.argmin(losses))
                self._donors[position], feature = donors[best], options[best]
                self.partly_read += [name] * (losses[best] > 0)
                selection.features.append(feature)
                if not is_worth_guarding(samples[feature.field], feature):
                    selection.volatile.append(feature)
        if self.unreadable and not selection.features:
            raise InvalidSettings(
                f"the teacher {self.name} uses only {format_names(self.unreadable)}, which no rule "
                "can read; give it a field that holds what it needs as a number or a category"
            )
        return selection


def _fields_in_column(name: str, names: list[str], samples: Mapping[str, FieldSample]) -> list[str]:
    """The column's own field, or those of the objects in it."""
    if name in samples:
        return [name]
    inner = (field for field in samples if field.startswith(f"{name}.") and field not in names)
    return list(islice(inner, _MAX_INNER_FIELDS))


def carried_features(teacher: object) -> list[Feature]:
    return teacher.carried if isinstance(teacher, FrameDetector) else []


def _unchanged(frame: Frame) -> Frame:
    return frame


def _only_column(frame: Frame) -> Any:
    return frames.column(frame, 0)


def _zeros(columns: Columns) -> Floats:
    return np.zeros(columns.rows)
