"""Sampling on vLLM servers, over HTTP."""
