"""How hard the students work. It follows the size of the lesson, never the clock."""

from dataclasses import dataclass

import numpy as np

_ROWS = (2_000, 10_000, 50_000)
_MADE_UP = (20_000, 55_000, 140_000)
_ROUNDS = (6, 10, 16)
_STEMS = (80, 200, 300)
_TRIES = (200, 800, 1600)
# Time and memory follow rows times features, so wider lessons get fewer made-up rows.
_MOST_MADE_UP_VALUES = 8_000_000


@dataclass(frozen=True)
class SearchEffort:
    likely_rows: int
    far_fetched_rows: int
    scorecard_rounds: int
    scorecard_stems: int
    dnf_tries: int

    @classmethod
    def for_size(cls, rows: int, features: int) -> "SearchEffort":
        made_up, rounds, stems, tries = (
            int(np.interp(np.log(rows), np.log(_ROWS), levels))
            for levels in (_MADE_UP, _ROUNDS, _STEMS, _TRIES)
        )
        made_up = min(made_up, _MOST_MADE_UP_VALUES // features)
        # The more features there are, the less an unseen row resembles any one neighbourhood.
        far_fetched = int(made_up * np.clip(features / 100, 0.1, 0.45))
        return cls(made_up - far_fetched, far_fetched, rounds, stems, tries)
