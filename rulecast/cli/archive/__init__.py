"""`rulecast archive`."""
