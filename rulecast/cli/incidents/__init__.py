"""`rulecast incidents`."""
