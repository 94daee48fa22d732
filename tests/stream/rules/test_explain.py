from random import Random

import numpy as np
import orjson
import pytest

from rulecast_stream.columns.cell_values import CellValues
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.explain import Explainer, Origin
from rulecast_stream.rules.scoring import ScoringModel, ScoringPipeline
from tests.support.deployment import above
from tests.support.rule_cases import random_document, random_event


def explained_together(explainer, document, messages, event_at):
    columns = Scanner(document.fields).scan(messages).columns
    verdicts = Evaluator(document).evaluate(columns)
    rows = np.flatnonzero(verdicts.flagged)
    origins = [Origin.from_row("events", row, "/events") for row in rows.tolist()]
    return verdicts, list(
        explainer.explain_rows(CellValues(columns, event_at), verdicts, rows, origins)
    )


@pytest.mark.parametrize("options", [{}, {"include_fields": ["a", "z"], "group_field": "z"}])
def test_a_row_is_explained_from_its_columns_as_it_is_from_its_event(options):
    random, count = Random(0), 0
    for _ in range(40):
        document = random_document(random, ["a", "b", "a.b", "token"], 6)
        messages = [orjson.dumps(random_event(random, ["a", "b", "token", "z"])) for _ in range(50)]
        events = list(map(parse_event, messages))
        roles = {"client": "z", "url": "b"} if options else {}
        explainer = Explainer(document.model_copy(update={"about": {"roles": roles}}), **options)
        verdicts, anomalies = explained_together(explainer, document, messages, events.__getitem__)
        for anomaly in anomalies:
            row = anomaly["source"]["row"]
            alone = explainer.explain(
                events[row], verdicts.matched_rules(row), Origin.from_row("events", row, "/events")
            )
            assert orjson.dumps(anomaly) == orjson.dumps(
                alone | {"detected_at": anomaly["detected_at"]}
            )
        count += len(anomalies)
    assert count > 500


def test_rows_of_plain_values_are_explained_without_their_events():
    document = parse_document(above("ms", 900))
    messages = [b'{"ms":%d}' % number for number in range(2000)]
    _, anomalies = explained_together(Explainer(document), document, messages, None)
    assert [each["reason"] for each in anomalies] == [
        f"ms is {n} (above 900)" for n in range(901, 2000)
    ]


def test_the_client_and_the_url_are_not_scanned_in_every_event():
    document = parse_document(above("ms", 900) | {"about": {"roles": {"client": "ip", "url": "u"}}})
    pipeline = ScoringPipeline([ScoringModel(document)])
    assert (pipeline.fields, pipeline.event_fields) == (("ms",), ("ms", "ip", "u"))


def test_a_value_is_masked_when_the_name_beside_it_is_secret():
    rule = {"id": "new", "and": [{"field": "header.value", "operator": "not in", "value": ["a"]}]}
    document = parse_document({"or": [rule]})
    explainer = Explainer(document, include_fields=["header.value"], group_field="header.value")
    events = [{"header": {"name": name, "value": "hunter2"}} for name in ("Cookie", "Host")]
    messages = list(map(orjson.dumps, events))
    _, anomalies = explained_together(explainer, document, messages, events.__getitem__)
    anomalies.append(explainer.explain(events[0], [0], Origin.from_row("events", 0, "/events")))
    assert [orjson.dumps(each).count(b"hunter2") for each in anomalies] == [0, 4, 0]
