"""Benchmarks. Each case times ours beside a baseline, in one run and on the same cores."""
