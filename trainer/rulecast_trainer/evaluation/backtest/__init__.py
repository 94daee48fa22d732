"""What a rule document would have flagged in past events, as figures, text and a web page."""
