"""Surges in slices of traffic across many clients, and drops of traffic as a whole."""
