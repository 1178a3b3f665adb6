"""Worlds in the formats of physics simulators."""
