"""`rulecast doctor`, and its checks. They change no data."""
