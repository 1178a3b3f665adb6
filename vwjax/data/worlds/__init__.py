"""Lays out seed worlds from themes, and plans how the oracle builds them."""
