"""Benchmarks against other implementations, and a profiler for the kernels."""
