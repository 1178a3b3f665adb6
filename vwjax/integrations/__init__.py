"""vwjax from outside: `gymnasium` and `verl` for other trainers, and the commands' servers."""

__all__: list[str] = []
