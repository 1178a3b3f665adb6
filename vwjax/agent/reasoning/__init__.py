"""Finding objects and places from words: selectors, and the oracle's worked reasoning."""
