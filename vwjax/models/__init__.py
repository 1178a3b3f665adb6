"""Vision-language models in Flax NNX, and their Hugging Face files. Nothing here is public yet."""

__all__: list[str] = []
