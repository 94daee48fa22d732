"""Options, terminal output and connections that several commands share."""
