"""Applying rules and bands to stored events: file scoring, backtests and fidelity."""
