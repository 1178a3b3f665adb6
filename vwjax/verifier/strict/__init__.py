"""Kernels of the `strict` rules. docs/verifier.md states the rules in words."""
