"""`rulecast rules`."""
