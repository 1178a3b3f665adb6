"""One module for each command. Each has `main(arguments)`, which returns the exit status."""

__all__: list[str] = []
