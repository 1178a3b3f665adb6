"""Datasets: VWE-Bench, and those that `vwjax data build` makes."""
