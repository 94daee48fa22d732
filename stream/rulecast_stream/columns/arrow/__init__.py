"""Reading Arrow record batches as columns and as events."""
