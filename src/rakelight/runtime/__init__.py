"""Load a model and predict, without torch."""
