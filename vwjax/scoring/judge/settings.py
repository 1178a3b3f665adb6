"""Which model judges, and within what limits."""

from pydantic import Field

from vwjax.clients.chat import ImageDetail
from vwjax.render.draw import MAX_SIDE
from vwjax.utils.settings import Settings


class JudgeSettings(Settings):
    """The multimodal model that scores open-ended requests."""

    model: str | None = None
    """Model that judges: gemini:MODEL[@URL], openai:MODEL[@URL], openai-responses:MODEL[@URL] or
    vllm:MODEL@URL. API keys come from the environment."""
    temperature: float | None = Field(default=0, ge=0)
    """Sampling temperature of the judge. None leaves it to the model."""
    reasoning_effort: str | None = None
    """How hard the judge thinks, such as low or high. By default, as its service chooses."""
    image_detail: ImageDetail = "auto"
    """Resolution at which the judge reads images. The released scorer uses low."""
    concurrency: int = Field(default=8, ge=1, le=1024)
    """Number of episodes that are judged at once."""
    max_calls: int | None = Field(default=None, ge=0)
    """Maximum number of calls that one command may make. Cached answers do not count."""
    max_tokens: int = Field(default=8192, ge=1)
    """Maximum number of tokens in an answer, including its reasoning."""
    timeout_s: float = Field(default=240, gt=0)
    """Seconds to wait for an answer."""
    retries: int = Field(default=4, ge=0)
    """Number of times that a failed call is tried again."""
    width: int = Field(default=1280, ge=1, le=MAX_SIDE)
    """Width of each view that the judge is shown, in pixels."""
    height: int = Field(default=720, ge=1, le=MAX_SIDE)
    """Height of each view that the judge is shown, in pixels."""
