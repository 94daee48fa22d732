"""The compacted control topic, which carries rules and bands from the trainer."""
