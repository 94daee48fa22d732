"""The trainer as a process: its schedule, and retraining each model and series."""
