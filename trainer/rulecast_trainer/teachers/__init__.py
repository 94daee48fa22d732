"""Teachers: the unsupervised models that score archived events."""
