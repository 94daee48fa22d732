"""Fitting a baseline into one record of the control topic."""

from itertools import islice

from rulecast_stream.detectors.baseline import BaselineDocument
from rulecast_stream.kafka.control.topic import MAX_DOCUMENT_BYTES


def fitted(baseline: BaselineDocument, max_bytes: int = MAX_DOCUMENT_BYTES) -> BaselineDocument:
    """Only entities' own pasts can be too many. They come busiest first, so the last ones go."""
    while baseline.entities and len(baseline.to_json()) > max_bytes:
        kinds = baseline.entities.kinds
        if not (most := max((len(kind.own) for kind in kinds.values()), default=0)):
            break
        kinds = {
            name: kind.model_copy(update={"own": dict(islice(kind.own.items(), most * 3 // 4))})
            for name, kind in kinds.items()
        }
        entities = baseline.entities.model_copy(update={"kinds": kinds})
        baseline = baseline.model_copy(update={"entities": entities})
    return baseline
