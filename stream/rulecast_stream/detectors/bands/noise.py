"""The noise that comes from counting few events, which no history can talk a band out of."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.config.series import Measure

Numbers = TypeVar("Numbers", float, NDArray[np.float64])


def with_sampling_noise(
    measure: Measure, deviation: Numbers, expected: Numbers, sample_size: Numbers, traffic: Numbers
) -> Numbers:
    """The deviation of a window with so many events, where `traffic` are usual.

    One failure in three requests is no incident. Each variance gets one event more, since small
    counts are skewed.
    """
    size = np.maximum(sample_size, 1)
    if measure == "count":
        least = np.sqrt(np.abs(expected) + 1)
    elif measure == "share":
        least = np.sqrt(size * np.abs(expected * (1 - expected)) + 1) / size
    elif measure == "mean":
        least = deviation * np.sqrt(traffic / size)
    else:
        return deviation
    widened: Numbers = np.maximum(deviation, least)
    return widened
