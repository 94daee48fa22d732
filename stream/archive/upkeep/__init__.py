"""Merging the archive's small files, and deleting its old ones."""
