"""Getting rules to the scorers safely: the version store, the gate and the control topic."""
