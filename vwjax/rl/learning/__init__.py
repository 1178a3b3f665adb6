"""Turns episodes into batches, and updates the weights on one device or many."""
