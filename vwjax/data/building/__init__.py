"""Makes a benchmark: seed worlds laid out as places, and queries derived from them."""
