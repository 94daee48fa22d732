"""Guard rules: they flag values that lack support in the training data, within the budget."""
