"""Sample sizes and iteration counts. They depend on the training set's shape, never on time."""

from dataclasses import dataclass

import numpy as np

_ROWS = (2_000, 10_000, 50_000)  # The values below are interpolated between these sizes.
_SYNTHETIC_ROWS = (20_000, 55_000, 140_000)
_ROUNDS = (6, 10, 16)
_PARENTS = (80, 200, 300)
_TRIES = (200, 800, 1600)
# Time and memory grow with rows times features, so wider data gets fewer synthetic rows.
_MAX_SYNTHETIC_VALUES = 8_000_000


@dataclass(frozen=True)
class SearchEffort:
    local_rows: int
    distant_rows: int
    scorecard_rounds: int
    scorecard_parents: int
    dnf_tries: int

    @classmethod
    def for_size(cls, rows: int, features: int) -> "SearchEffort":
        synthetic, rounds, parents, tries = (
            int(np.interp(np.log(rows), np.log(_ROWS), levels))
            for levels in (_SYNTHETIC_ROWS, _ROUNDS, _PARENTS, _TRIES)
        )
        synthetic = min(synthetic, _MAX_SYNTHETIC_VALUES // features)
        # With more features, unseen rows lie further from any neighbourhood, so more are distant.
        distant = int(synthetic * np.clip(features / 100, 0.1, 0.45))
        return cls(synthetic - distant, distant, rounds, parents, tries)
