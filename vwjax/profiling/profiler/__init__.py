"""Measures a kernel over batch and world sizes, against this machine's ceilings."""
