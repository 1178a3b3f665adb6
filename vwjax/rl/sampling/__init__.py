"""Plays episodes with the model being trained, in this process or on vLLM servers."""
