"""Kafka clients, topics, and the consume loop that every service runs."""
