"""The rule document, its evaluation, and the explanation of each anomaly."""
