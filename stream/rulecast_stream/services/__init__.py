"""The online processes. Each is a handler of the consume loop."""
