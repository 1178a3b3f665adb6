"""Builds a dataset: its seed worlds, and the queries of each split."""
