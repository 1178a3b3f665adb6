"""The one folder that vLLM gets on its path."""
