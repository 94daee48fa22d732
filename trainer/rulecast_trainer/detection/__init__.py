"""The live system walked forward over stored events, for `rulecast detect`."""
