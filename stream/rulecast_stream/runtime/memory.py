"""Sparing a process that works in batches the page faults of mapping each batch anew."""


def reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for the next use."""
    bytes(30 * 2**20)
