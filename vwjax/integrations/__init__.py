"""Interfaces to other software: Gymnasium, verl, TRL, MCP, the reward service and the viewer."""

__all__: list[str] = []
