"""`RuleSet.backtest`: what `rulecast backtest` reports, as an object."""

import html
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import orjson

from rulecast.files import replace_file
from rulecast_stream.columns.python_objects import to_json_value
from rulecast_stream.columns.values import as_text
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_trainer.evaluation.backtest.labels import Labels
from rulecast_trainer.evaluation.backtest.page import to_html
from rulecast_trainer.evaluation.backtest.run import Backtest, run_backtest
from rulecast_trainer.evaluation.backtest.summary import NO_TIMES, to_json, to_text
from rulecast_trainer.evaluation.file_scoring import FileScorer

_OPTION = re.compile(r"--(time-field|anomalous|normal|entity)\b(?: VALUE| FIELD)?")


class BacktestReport:
    """It prints as the command's text, and shows in a notebook as the page with plots."""

    def __init__(self, backtest: Backtest) -> None:
        self.warnings = [with_keywords(each) for each in backtest.warnings]
        self._backtest = replace(backtest, warnings=self.warnings)

    def to_dict(self) -> dict[str, Any]:
        """The figures of `rulecast backtest --json`."""
        figures: dict[str, Any] = orjson.loads(to_json(self._backtest))
        return figures

    def to_html(self) -> str:
        """A whole page, which runs no script and loads nothing."""
        return to_html(self._backtest).replace(NO_TIMES, with_keywords(NO_TIMES))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page."""
        replace_file(path, self.to_html().encode())

    def __repr__(self) -> str:
        return to_text(self._backtest).replace(NO_TIMES, with_keywords(NO_TIMES))

    def _repr_html_(self) -> str:
        return in_frame(self.to_html(), "Backtest")


def in_frame(page: str, title: str) -> str:
    """In a frame of its own, the page's styles leave a notebook alone."""
    style = "width: 100%; height: 40em; border: 0; resize: vertical"
    return f'<iframe sandbox title="{title}" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def report_backtest(
    scoring: FileScorer, label: str | None, anomalous: Any, normal: Any
) -> BacktestReport:
    labels = to_labels(label, anomalous, normal)
    try:
        result = run_backtest(scoring, labels=labels, with_distributions=True)
    except InvalidData as error:
        raise InvalidData(with_keywords(str(error))) from None
    if message := scoring.schema_check.no_fields_message:
        raise InvalidData(message)
    return BacktestReport(result)


def to_labels(label: str | None, anomalous: Any, normal: Any) -> Labels | None:
    anomalous, normal = _as_texts(anomalous), _as_texts(normal)
    if not isinstance(label, str | None):
        raise InvalidSettings(f"label should be a field's name, got {type(label).__name__}")
    if (anomalous or normal) and not label:
        raise InvalidSettings("anomalous and normal need a label")
    return Labels(label, anomalous=anomalous, normal=normal) if label else None


def _as_texts(values: Any) -> list[str]:
    is_single = isinstance(values, str) or not isinstance(values, Iterable)
    plain = map(to_json_value, [values] if is_single else values)
    return [as_text(each) or str(each) for each in plain if each is not None]


def with_keywords(text: str) -> str:
    """Advice that names the command's options names the method's keywords."""
    return _OPTION.sub(lambda option: option[1].replace("-", "_") + "=", text)
