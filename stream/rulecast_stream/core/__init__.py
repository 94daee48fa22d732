"""Errors, time and message text, which every other package uses."""
