"""The scorer: events in, anomalies and dead letters out."""
