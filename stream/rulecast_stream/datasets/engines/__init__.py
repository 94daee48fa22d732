"""Where the parts of a scan run: on this machine's cores, or on Spark's executors."""
