"""Checking rules for an entity, which read its profile and so cannot be tried on events."""

from collections.abc import Iterator

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import format_names, shorten, suggestion
from rulecast_stream.detectors.entities.kinds import profile_fields
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.findings import RuleProblem


def profile_findings(document: Document, settings: Settings) -> Iterator[RuleProblem]:
    by_model, model = profile_fields(settings), document.model
    if (known := by_model.get(model)) is None:
        hint = suggestion(model, by_model) or f"; there are {format_names(list(by_model), 13)}"
        yield RuleProblem(f"the settings have no entity for the model {shorten(model)}{hint}", True)
        return
    for field in document.fields:
        if field not in known:
            hint = suggestion(field, known) or f"; it has fields such as {format_names(known, 3)}"
            parts = [each for each in document.conditions if each.field == field]
            message = f"a profile of {model} has no field {shorten(field)}{hint}"
            yield RuleProblem(message, True, parts)
