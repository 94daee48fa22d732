"""Detectors that work on aggregated windows and not on single events."""
