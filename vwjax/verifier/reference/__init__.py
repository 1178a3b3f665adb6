"""The verifier in plain Python, a world at a time: the oracle for tests, and the baseline for
benchmarks. It shares thresholds with the kernels, and no logic."""
