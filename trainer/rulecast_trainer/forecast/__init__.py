"""Learning bands from the history of a series."""
