"""Checks that a world is a certain kind of place, such as a harbour."""
