"""Which model judges, and within what limits."""

from pydantic import Field

from vwjax.render.draw import MAX_SIDE
from vwjax.utils.settings import Settings


class JudgeSettings(Settings):
    model: str | None = None
    """gemini:MODEL[@URL], openai:MODEL[@URL] or vllm:MODEL@URL. Keys come from the environment."""
    temperature: float = Field(default=0, ge=0)
    concurrency: int = Field(default=8, ge=1, le=1024)
    max_calls: int | None = Field(default=None, ge=0)
    """That one command may make. Cached answers are free."""
    max_tokens: int = Field(default=8192, ge=1)
    """In an answer, with its reasoning."""
    timeout_s: float = Field(default=240, gt=0)
    retries: int = Field(default=4, ge=0)
    width: int = Field(default=1280, ge=1, le=MAX_SIDE)
    """Of each view that the judge is shown."""
    height: int = Field(default=720, ge=1, le=MAX_SIDE)
