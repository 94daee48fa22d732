"""Training the band documents of one series from its events."""

import logging
from collections.abc import Collection

from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.detectors.bands.document import BandDocument
from rulecast_stream.incidents.exclusions import NO_EXCLUSIONS, Exclusions
from rulecast_trainer.forecast.fitting import TooLittleHistory, fit_bands
from rulecast_trainer.forecast.history_jobs import read_histories

log = logging.getLogger(__name__)


def train_bands(
    source: JobSource,
    name: str,
    settings: SeriesSettings,
    *,
    until_ms: int,
    topics: Collection[str] | None = None,
    exclusions: Exclusions = NO_EXCLUSIONS,
    secrets: Secrets = DEFAULT_SECRETS,
) -> list[BandDocument]:
    """One document for the series, or one for each key that has enough history.

    They forecast from `until_ms` on. `topics` is the default for a series that names none. Raises
    `TooLittleHistory` if no key has enough.
    """
    histories = read_histories(
        source,
        settings,
        Period(max(until_ms - settings.memory_ms, 0), until_ms),
        topics=topics,
        exclusions=exclusions,
        secrets=secrets,
        keys_since_ms=until_ms - settings.history_ms,
    )
    if histories.keys_left_out:
        log.warning(
            "Series %s watches its %d busiest keys and leaves out %d; see max_keys",
            name,
            settings.max_keys,
            histories.keys_left_out,
        )
    documents, most_windows = [], 0
    for key, history in histories:
        try:
            documents.append(
                fit_bands(name, key, settings, history, until_ms - until_ms % settings.interval_ms)
            )
        except TooLittleHistory as error:
            most_windows = max(most_windows, error.windows)
    if not documents:
        raise TooLittleHistory(name, most_windows, histories.is_affected)
    return documents
