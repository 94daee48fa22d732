"""Everything that learns: rules, bands, their evaluation and their release."""
