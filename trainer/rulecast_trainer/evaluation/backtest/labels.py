"""True labels, and how the alerts compare with them."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import MISSING, NUMBER
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import as_number, as_text
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten
from rulecast_trainer.evaluation.file_scoring import ScoredBatch

UNLABELLED, NORMAL, ANOMALOUS, _UNKNOWN = range(4)

# -1 is left out: it means an anomaly to scikit-learn and a normal event to others.
_DEFAULT_CLASSES = {
    **dict.fromkeys(("0", "false", "no", "n", "normal", "benign", "ok", "legitimate"), NORMAL),
    **dict.fromkeys(("1", "true", "yes", "y", "anomaly", "anomalous", "attack"), ANOMALOUS),
    **dict.fromkeys(("fraud", "outlier", "malicious"), ANOMALOUS),
}


@dataclass(frozen=True)
class Accuracy:
    field: str
    caught: int
    false_alerts: int
    missed: int
    unlabelled: int
    unlabelled_are_normal: bool  # True if no event is labelled normal.
    normal: int  # All the events that count as normal.

    @property
    def false_alert_rate(self) -> float | None:
        return share(self.false_alerts, self.normal)

    @property
    def precision(self) -> float | None:
        return share(self.caught, self.caught + self.false_alerts)

    @property
    def recall(self) -> float | None:
        return share(self.caught, self.caught + self.missed)

    @property
    def f1(self) -> float | None:
        return share(2 * self.caught, 2 * self.caught + self.false_alerts + self.missed)


class Labels:
    """Counts events and alerts by their true label.

    If only `anomalous` or only `normal` is given, every other value is of the other class.
    """

    def __init__(
        self, field: str, *, anomalous: Collection[str] = (), normal: Collection[str] = ()
    ) -> None:
        self.field = field
        self._given = dict.fromkeys(map(_normalize, normal), NORMAL)
        self._given |= dict.fromkeys(map(_normalize, anomalous), ANOMALOUS)
        self._fallback = (
            _UNKNOWN if bool(anomalous) == bool(normal) else ANOMALOUS if normal else NORMAL
        )
        self._class_by_value = self._given or _DEFAULT_CLASSES
        self._events, self._alerts = np.zeros((2, 3), np.int64)

    def add(self, scored: ScoredBatch, secrets: Secrets) -> NDArray[np.uint8]:
        """Count the events in scope, and return the class of each flagged one."""
        columns, in_scope = scored.batch.columns, scored.verdicts.in_scope
        return self.count(columns, in_scope, scored.flagged_rows, secrets)

    def count(
        self, columns: Columns, in_scope: Mask, flagged_rows: Indexes, secrets: Secrets
    ) -> NDArray[np.uint8]:
        classes = self._classify(columns) * in_scope
        if classes.max() == _UNKNOWN:
            text = columns.as_texts(self.field)[int(classes.argmax())].as_py()
            value = "a value" if text is None else shorten(secrets.redact(text, self.field))
            raise InvalidData(
                f"the label {self.field!r} has {value}, which could mean either; "
                "name the values with --anomalous VALUE or --normal VALUE"
            )
        self._events += [np.count_nonzero((classes == each) & in_scope) for each in range(3)]
        flagged: NDArray[np.uint8] = classes[flagged_rows]
        self._alerts += np.bincount(flagged, minlength=3)
        return flagged

    def merge(self, later: "Labels") -> None:
        self._events += later._events
        self._alerts += later._alerts

    def accuracy(self) -> Accuracy:
        events, alerts = self._events.tolist(), self._alerts.tolist()
        if events[UNLABELLED] and not events[NORMAL] + events[ANOMALOUS]:
            raise InvalidData(f"no event has the label {self.field!r}")
        for value, label_class in self._given.items():
            if not events[label_class] and any(events):
                raise InvalidData(f"the label {self.field!r} is never {shorten(value)}")
        are_normal = not events[NORMAL]
        return Accuracy(
            self.field,
            caught=alerts[ANOMALOUS],
            false_alerts=alerts[UNLABELLED if are_normal else NORMAL],
            missed=events[ANOMALOUS] - alerts[ANOMALOUS],
            unlabelled=events[UNLABELLED],
            unlabelled_are_normal=are_normal,
            normal=events[UNLABELLED if are_normal else NORMAL],
        )

    def _classify(self, columns: Columns) -> NDArray[np.uint8]:
        slot = columns.slots[self.field]
        kinds, numbers = columns.kinds[slot], columns.numbers[slot]
        if (kinds == NUMBER).all() and ((is_one := numbers == 1) | (numbers == 0)).all():
            zero, one = (np.uint8(self._classify_text(text)) for text in "01")
            return np.asarray(is_one * one + ~is_one * zero)
        texts = pc.dictionary_encode(columns.as_texts(self.field), "encode")
        by_text = [self._classify_text(text) for text in texts.dictionary.to_pylist()]
        classes: NDArray[np.uint8] = np.array(by_text, np.uint8)[texts.indices.to_numpy()]
        classes[kinds == MISSING] = UNLABELLED
        return classes

    def _classify_text(self, text: str | None) -> int:
        if text is None:
            return _UNKNOWN
        value = _normalize(text)
        return self._class_by_value.get(value, self._fallback) if value else UNLABELLED


def share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _normalize(text: str) -> str:
    """Ignore letter case and padding, and read "1.0", as a CSV file may have it, as "1"."""
    return as_text(as_number(text)) or text.strip().casefold()
