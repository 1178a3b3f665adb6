"""Scores finished episodes and sums them up, for `vwjax eval` and for training alike."""
