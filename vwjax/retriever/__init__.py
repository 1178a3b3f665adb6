"""Finds assets by their description."""

from vwjax.retriever.index import Hit, Retriever

__all__ = ["Hit", "Retriever"]
