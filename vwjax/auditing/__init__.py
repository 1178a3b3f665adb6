"""Searches for answers that a reward pays well and a person would not."""
