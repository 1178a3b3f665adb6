"""Scores of result files, benchmarks and reports. Use them through the `vwjax` command."""

__all__: list[str] = []
