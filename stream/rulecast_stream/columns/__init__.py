"""What event values mean, and decoding batches of JSON or Arrow into columns."""
