"""What every long-running process has: logs, metrics, health checks, workers and a stop flag."""
