"""Retraining each model's rules for single events, during a walk over stored events."""

from collections.abc import Sequence

from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MILLISECOND
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.sorted_events import SortedEvents
from rulecast_stream.rules.document import Document
from rulecast_trainer.pipeline.budget import TooLittleData
from rulecast_trainer.pipeline.training import train_model
from rulecast_trainer.release.known_incidents import KnownIncident, exclusions_of, ordinary_clients

_MIN_HISTORY_MS = HOUR_MS
_GROWTH, _LONGEST_WAIT_MS = 4, 7 * DAY_MS
_SAMPLED_ROWS = 20_000  # Unless the settings give `max_rows`.


class EventRuleTrainer:
    """A training takes seconds, so it waits until the history is four times as long."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._documents: dict[str, Document] = {}
        self._due_ms = {
            name: 0
            for name, model in settings.models.items()
            if not model.shadow and not is_entity_model(name)
        }

    def train(
        self, events: SortedEvents, history: Period, incidents: Sequence[KnownIncident]
    ) -> list[Document]:
        """Every model's latest rules. Those that are due are learned again first."""
        age_ms = history.until_ms - history.since_ms
        for name, due_ms in self._due_ms.items():
            if age_ms >= _MIN_HISTORY_MS and history.until_ms >= due_ms:
                wait_ms = min((_GROWTH - 1) * age_ms, _LONGEST_WAIT_MS)
                self._due_ms[name] = history.until_ms + wait_ms
                self._train(name, events, history, incidents)
        return list(self._documents.values())

    def _train(
        self, name: str, events: SortedEvents, history: Period, incidents: Sequence[KnownIncident]
    ) -> None:
        options = self._settings.models[name]
        if "max_rows" not in options.model_fields_set:
            options = options.model_copy(update={"max_rows": _SAMPLED_ROWS})
        period = history.within(Period(history.until_ms - options.window // MILLISECOND))
        try:
            self._documents[name] = train_model(
                events.view(period),
                options,
                model=name,
                period=period,
                exclusions=exclusions_of(incidents, self._settings.secrets),
                ordinary_clients=ordinary_clients(incidents),
                secrets=self._settings.secrets,
                previous=self._documents.get(name),
            ).document
        except (TooLittleData, InvalidData):
            return  # Too few events, or no field to learn from. Any earlier rules stay.
