"""Searches for answers that get a high reward and that a person would reject."""
