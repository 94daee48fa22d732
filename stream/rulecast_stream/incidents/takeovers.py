"""Whether an incident's clients got into accounts."""

import numpy as np
from pydantic import BaseModel

from rulecast_stream.incidents.evidence import count_failures
from rulecast_stream.incidents.tally import totals_by_code
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity

_MIN_ROUTES = 2  # With success. One alone may be only the login.
_MIN_GUESSES = 20  # More than a person who has forgotten a password makes.
_MAX_ACCOUNTS = 1000
_REFUSALS = dim.ABSENT, 401, 403  # Statuses of a failure that may be a wrong guess.


class GuessedAccounts(BaseModel):
    """Finds the accounts that only failed, many times, and then succeeded."""

    guesses: dict[int, int] = {}
    succeeded: dict[int, bool] = {}  # Whether that came after many guesses.

    def add(self, rows: Activity) -> None:
        """The incident's next events. Within one step, the failures are taken to come first."""
        is_guess = (rows[dim.FAILED] == 1) & np.isin(rows[dim.STATUS], _REFUSALS)
        codes, totals = totals_by_code(rows[dim.ACCOUNT][is_guess], rows.events[is_guess])
        guesses, room = self.guesses, _MAX_ACCOUNTS
        for code, total in zip(codes[:room].tolist(), totals[:room].tolist(), strict=True):
            if code in guesses or len(guesses) < room:
                guesses[code] = guesses.get(code, 0) + total
        for code in guesses.keys() & successes(rows)[dim.ACCOUNT].tolist():
            self.succeeded.setdefault(code, guesses[code] >= _MIN_GUESSES)

    @property
    def at_risk(self) -> list[int]:
        guessed = (code for code, count in self.guesses.items() if count >= _MIN_GUESSES)
        return [code for code in guessed if code not in self.succeeded]

    @property
    def broken(self) -> int:
        return sum(self.succeeded.values())


def successes(rows: Activity) -> Activity:
    """Those that have an account."""
    is_success = (rows[dim.FAILED] != 1) & (rows[dim.STATUS] < 400)
    return rows.take(is_success & (rows[dim.ACCOUNT] != dim.ABSENT))


def accounts_used(evidence: Activity) -> int:
    """How many accounts succeeded on several routes, where those make up much of the success."""
    rows = successes(evidence)
    places = np.maximum(rows[dim.ROUTE], rows[dim.TARGET])
    pairs = np.unique(np.column_stack([rows[dim.ACCOUNT], places]), axis=0)
    accounts, routes = np.unique(pairs[:, 0], return_counts=True)
    used = accounts[routes >= _MIN_ROUTES]
    events = rows.events[np.isin(rows[dim.ACCOUNT], used)].sum()
    return len(used) if 4 * events >= evidence.events.sum() - count_failures(evidence) else 0
