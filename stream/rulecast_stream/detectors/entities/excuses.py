"""When a figure that is past its limit is still no finding.

Each function takes profiles and the entities' own usual most, and answers by entity and field.
"""

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.limits import ORDINARY_FAILURES
from rulecast_stream.detectors.entities.measures import WINDOWS

_MIN_IN_AN_HOUR = 3  # For a cause to count as active in a window that is longer.
_MIN_ODD = 0.25


def goes_on(profiles: Floats, own: Floats) -> Mask:
    """False where the cause has stopped, and only lingers in a long window."""
    values, own = _by_window(profiles), _by_window(own)
    is_active = np.repeat(values[:, :, m.MINUTE, None] > 0, len(WINDOWS), axis=2)
    is_active[:, :, m.FIVE_MINUTES :] &= (values > own)[:, :, m.FIVE_MINUTES, None]
    is_active[:, :, m.SIX_HOURS :] &= values[:, :, m.HOUR, None] >= _MIN_IN_AN_HOUR
    return is_active.reshape(profiles.shape)


def is_large_share(kind: EntityKind, profiles: Floats, own: Floats) -> Mask:
    """False for failures and odd URLs that are a small part of what the entity sends."""
    values, own = _by_window(profiles), _by_window(own)
    events, found = kind.measures.index(m.EVENTS), np.ones(values.shape, np.bool_)
    for at in map(kind.measures.index, (m.FAILURES, m.REFUSALS)):
        usual = 1.5 * own[:, at] / np.maximum(own[:, events], 1)
        share = np.where(usual > 0, np.minimum(usual, ORDINARY_FAILURES), ORDINARY_FAILURES)
        found[:, at] = values[:, at] > share * values[:, events]
    # A shared address has its ordinary events besides.
    odd = kind.measures.index(m.ODD_URLS)
    found[:, odd] = values[:, odd] > _MIN_ODD * (values[:, events] - own[:, events])
    return found.reshape(profiles.shape)


def _by_window(profiles: Floats) -> Floats:
    return profiles.reshape(len(profiles), -1, len(WINDOWS))
