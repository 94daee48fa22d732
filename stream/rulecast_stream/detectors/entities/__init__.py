"""Judging each address, network, account and declared entity by its profile."""
