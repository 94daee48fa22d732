"""`RuleSet`: a rule document, ready to use from Python."""

import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import orjson

from rulecast.event_check import compile_plain_check, to_event
from rulecast.files import replace_file
from rulecast_stream.columns.python_objects import to_json_value
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.values import Event, find
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import NOT_UTF8, escape_json, one_line
from rulecast_stream.rules.document import MAX_BYTES, Document, parse_document
from rulecast_stream.rules.explain import Anomaly, Explainer, Origin
from rulecast_stream.rules.operator_rules import as_operator_rules, merge
from rulecast_stream.rules.sentences import describe_document

if TYPE_CHECKING:
    from rulecast.backtest_report import BacktestReport
    from rulecast_stream.columns.columns import Mask
    from rulecast_stream.config.settings import S3Settings
    from rulecast_stream.rules.scoring import ScoringPipeline
    from rulecast_trainer.evaluation.file_scoring import FileScorer

_REPR_LINES = 40


class AnomalySettings(NamedTuple):
    """The settings that shape a scorer's anomalies, and the way to reach stored events."""

    secrets: Secrets = DEFAULT_SECRETS
    include_fields: Sequence[str] = ()
    group_field: str | None = None
    time_field: str | None = None
    s3: "S3Settings | None" = None


_NO_SETTINGS = AnomalySettings()


class RuleSet:
    """One model's rules. It is immutable, and safe to share between threads."""

    def __init__(self, document: Document, settings: AnomalySettings = _NO_SETTINGS) -> None:
        self.document = document
        self._settings = settings
        self._expiry_field = settings.time_field if document.has_expiry else None

    @staticmethod
    def from_json(text: bytes | str) -> "RuleSet":
        """Read a rule document, or raise `InvalidDocument` naming what is wrong."""
        return RuleSet(parse_document(text))

    @property
    def model(self) -> str:
        return self.document.model

    @property
    def version(self) -> str:
        return self.document.version

    @property
    def about(self) -> dict[str, Any]:
        """What training learned. It never changes a verdict."""
        return self.document.about

    def check(self, event: Any) -> Anomaly | None:
        """Check one event: a mapping, a data frame's row, a named tuple or JSON text.

        Give None, or the anomaly with its reasons. Raises `InvalidEvent` for anything else.
        """
        is_converted = not isinstance(event, dict)
        if is_converted:
            event = to_event(event, self.document.fields)
        expiry_ms = _time_ms(event, self._expiry_field) if self._expiry_field else None
        try:
            ids = self._check(event, expiry_ms)
        except TypeError:
            ids = self._check(to_event(event), expiry_ms)
        if not ids:
            return None
        return self._explain(event if is_converted else to_event(event), ids)

    def flags(self, table: Any) -> "Mask":
        """Check each row of an Arrow table or a pandas or Polars frame."""
        from rulecast.table_flags import flag_table

        return flag_table(table, self.document, self._pipeline, self._expiry_field)

    def anomalies(self, data: Any, *, time_field: str | None = None) -> Any:
        """The flagged rows of a frame, an Arrow table, a file or a folder, with their reasons.

        A frame gives one of its own kind, and anything else an Arrow table. The columns are `row`,
        `reason` and `rules`; `client` and `route` if training found them; a scorecard's `score`;
        and for files `file` and `time`. A pandas frame keeps its index, so it joins back.
        """
        from rulecast.anomaly_table import anomaly_frame

        scoring = self._open(data, time_field)
        frame = anomaly_frame(scoring, data)
        _warn([*scoring.schema_check.problems(), *filter(None, [scoring.source.skipped])])
        return frame

    def backtest(
        self,
        data: Any,
        *,
        label: str | None = None,
        anomalous: Any = (),
        normal: Any = (),
        time_field: str | None = None,
    ) -> "BacktestReport":
        """What these rules would have flagged in a frame, an Arrow table, a file or a folder.

        `label` is a field of true labels, for precision and recall. Where its values are not
        plain, such as 0 and 1, `anomalous` or `normal` names one or several of them.
        """
        from rulecast.backtest_report import report_backtest

        report = report_backtest(self._open(data, time_field), label, anomalous, normal)
        _warn(report.warnings)
        return report

    def with_operator_rules(self, operator: "RuleSet") -> "RuleSet":
        """These rules with an operator's own rules and exceptions added, as scorers run them."""
        return RuleSet(merge(self.document, as_operator_rules(operator.document)), self._settings)

    def to_json(self) -> str:
        """The document, one rule to a line so that it reads and compares well."""
        return escape_json(_indented(self.document.to_dict())).decode() + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the document, for `load` and the commands. A reader never finds half a file."""
        replace_file(path, self.to_json().encode())

    def describe(self) -> str:
        """Every rule as a sentence."""
        return describe_document(self.document, self._settings.secrets)

    def __reduce__(self) -> tuple[type["RuleSet"], tuple[Document, AnomalySettings]]:
        return RuleSet, (self.document, self._settings)

    def __repr__(self) -> str:
        lines = self.describe().split("\n")
        if (more := len(lines) - _REPR_LINES) > 1:
            lines[_REPR_LINES:] = [f"… and {more:,} more lines, which describe() gives"]
        return "\n".join(lines)

    def _open(self, data: Any, time_field: str | None) -> "FileScorer":
        from rulecast_stream.datasets.source import open_data
        from rulecast_trainer.evaluation.file_scoring import FileScorer

        settings = self._settings
        source = open_data(data, time_field=time_field or settings.time_field, s3=settings.s3)
        return FileScorer(self.document, source, secrets=settings.secrets)

    def _explain(self, event: Event, ids: list[str]) -> Anomaly:
        time_field = self._settings.time_field or self.about.get("time_field")
        time_ms = _time_ms(event, time_field) if isinstance(time_field, str) else None
        origin = Origin({}, _content_identity(event), time_ms)
        anomaly = self._explainer.explain(event, [self._indexes[each] for each in ids], origin)
        if "fields" in anomaly:  # They come as fragments of JSON.
            anomaly["fields"] = orjson.loads(orjson.dumps(anomaly["fields"]))
        return anomaly

    @cached_property
    def _check(self) -> Callable[[Event, int | None], list[str]]:
        return compile_plain_check(self.document)

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {rule.id: index for index, rule in enumerate(self.document.rules)}

    @cached_property
    def _explainer(self) -> Explainer:
        secrets, included, group_field, *_ = self._settings
        return Explainer(
            self.document, secrets=secrets, include_fields=included, group_field=group_field
        )

    @cached_property
    def _pipeline(self) -> "ScoringPipeline":
        from rulecast_stream.rules.scoring import ScoringModel, ScoringPipeline

        return ScoringPipeline([ScoringModel(self.document)])


def load(
    path: str | os.PathLike[str],
    *,
    model: str | None = None,
    config: str | os.PathLike[str] | None = None,
) -> RuleSet:
    """Read a rule document from a file, or raise `InvalidDocument` naming what is wrong.

    With `config`, a settings file, anomalies are those of a scorer that has these settings.
    """
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig") as file:
            document = parse_document(file.read(MAX_BYTES + 1), model)
    except UnicodeDecodeError:
        raise InvalidDocument(f"{path}: {NOT_UTF8}") from None
    except InvalidDocument as error:
        raise InvalidDocument(f"{path}: {error}") from None
    if config is None:
        return RuleSet(document)
    from rulecast_stream.config.loading import load_settings

    given = load_settings(Path(config))
    group_field = given.group_field(document.model)
    return RuleSet(
        document,
        AnomalySettings(
            given.secrets, given.include_fields, group_field, given.time_field, given.s3
        ),
    )


def _warn(problems: Iterable[object]) -> None:
    for problem in problems:
        warnings.warn(one_line(str(problem)), stacklevel=3)


def _time_ms(event: Event, field: str) -> int | None:
    return read_time(to_json_value(find(event, field)))


def _content_identity(event: Event) -> bytes:
    try:
        return orjson.dumps(event, default=str, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return DEFAULT_SECRETS.to_json(event, "")


def _indented(part: Any, indent: bytes = b"") -> bytes:
    inner = indent + b" "
    if isinstance(part, list) and part and isinstance(part[0], dict):
        lines, brackets = [orjson.dumps(item) for item in part], b"[]"
    elif isinstance(part, dict) and part and len(indent) < 3:
        lines = [orjson.dumps(key) + b": " + _indented(item, inner) for key, item in part.items()]
        brackets = b"{}"
    else:
        return orjson.dumps(part)
    body = b",\n".join(inner + line for line in lines)
    return b"\n".join([brackets[:1], body, indent + brackets[1:]])
