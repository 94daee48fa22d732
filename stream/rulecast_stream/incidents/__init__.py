"""Grouping evidence into incidents, one for each cause."""
