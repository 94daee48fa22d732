"""The watcher: it aggregates events by window, and checks closed windows against their bands."""
