"""The settings tree, and loading it from the file and the environment."""

# Here, so that `--help` can name it without importing pydantic.
CONFIG_VARIABLE = "RULECAST_CONFIG"
