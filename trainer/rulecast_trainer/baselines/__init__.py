"""Learning what is usual for entities and for slices of traffic."""
