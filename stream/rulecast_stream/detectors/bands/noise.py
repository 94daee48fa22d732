"""A floor on the deviation, for the sampling noise of a window with few events."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.config.series import Measure

Numbers = TypeVar("Numbers", float, NDArray[np.float64])


def with_sampling_noise(
    measure: Measure, deviation: Numbers, expected: Numbers, sample_size: Numbers, traffic: Numbers
) -> Numbers:
    """`deviation`, or the sampling error if larger: Poisson, binomial, or that of a mean.

    `traffic` is the usual number of events. The Poisson and binomial variances get 1 added, because
    small counts are skewed.
    """
    size = np.maximum(sample_size, 1)
    if measure == "count":
        floor = np.sqrt(np.abs(expected) + 1)
    elif measure == "share":
        floor = np.sqrt(size * np.abs(expected * (1 - expected)) + 1) / size
    elif measure == "mean":
        floor = deviation * np.sqrt(traffic / size)
    else:
        return deviation
    widened: Numbers = np.maximum(deviation, floor)
    return widened
