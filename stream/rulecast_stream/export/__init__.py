"""Generating source code that gives the same verdicts as a rule document."""
