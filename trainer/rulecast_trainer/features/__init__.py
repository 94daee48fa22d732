"""Features: which fields to learn from, and how each is encoded as a number."""
