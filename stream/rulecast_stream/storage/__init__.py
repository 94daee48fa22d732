"""Listing, reading and creating files, on a disk or on S3."""
