"""Converting batches of Kafka messages into archive rows."""
