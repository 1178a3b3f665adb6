"""Text that a model writes for a dataset. It is always marked with the model's name."""
