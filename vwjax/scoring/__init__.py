"""Turns a finished episode into a score, for training, evaluation and result files alike."""
