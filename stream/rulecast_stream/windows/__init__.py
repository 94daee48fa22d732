"""Aggregating events into mergeable totals by time window and key."""
