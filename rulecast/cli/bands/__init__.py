"""`rulecast bands`."""
