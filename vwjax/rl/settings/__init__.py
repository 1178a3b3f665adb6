"""The tables of a training config."""
