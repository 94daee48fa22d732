"""What a rule document would have flagged in past events, as text, JSON and an HTML page."""
