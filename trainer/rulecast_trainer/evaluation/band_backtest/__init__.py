"""What bands would have flagged in the past of a series, as CSV, text and a plot."""
