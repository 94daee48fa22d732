"""The band document, and checking closed windows against it."""
