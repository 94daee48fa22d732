"""Merging the archive's small files."""
