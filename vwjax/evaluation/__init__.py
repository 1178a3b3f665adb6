"""Plays a policy over a dataset for `vwjax eval`, and reads the folders that this writes."""
