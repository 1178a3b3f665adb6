"""Qwen3-VL in Flax NNX, and its tokenizer. Nothing here is public yet."""

__all__: list[str] = []
