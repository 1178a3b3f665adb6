"""Encoders from sentence-transformers. The documents' vectors are kept on disk."""

import hashlib
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import platformdirs

from vwjax.clients.chat import valid
from vwjax.utils.errors import InputError
from vwjax.utils.extras import require
from vwjax.utils.files import write_bytes

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

_MAX_TOKENS = 1024
_FINGERPRINT_SAMPLES = 4096
_QWEN_PREFIX = (
    "Instruct: Find the 3D asset that this names. The kind of thing matters most, "
    "and then its attributes.\nQuery:"
)


def load_model(name: str, on_cpu: bool = False) -> "SentenceTransformer":
    """Loads an encoder by its Hub name or folder. It goes to any GPU, unless `on_cpu`."""
    library = require("sentence_transformers", "retriever")
    require("transformers", "retriever").logging.disable_progress_bar()
    try:
        model = library.SentenceTransformer(name, device="cpu" if on_cpu else None)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: not an encoder's folder or Hub name: {cause}") from None
    model.max_seq_length = min(model.max_seq_length or _MAX_TOKENS, _MAX_TOKENS)
    if _is_qwen(model):
        # Saved without sentence-transformers' own files, it would be read as a chat and averaged.
        model[0].modality_config.pop("message", None)
        pooling = type(model[1])(model.get_embedding_dimension(), "lasttoken")
        model[1] = pooling.to(model.device)
    return model


def query_prefix(model: "SentenceTransformer", datasets_own: str | None) -> str:
    """Returns the text that goes before each query. Qwen3-Embedding takes an instruction. Others
    get the prompt that they were saved with."""
    if _is_qwen(model):
        return datasets_own or _QWEN_PREFIX
    return model.prompts.get("query") or ""


def document_prefix(model: "SentenceTransformer") -> str:
    return model.prompts.get("document") or ""


def _is_qwen(model: "SentenceTransformer") -> bool:
    return (
        model.transformers_model is not None
        and model.transformers_model.config.model_type == "qwen3"
    )


class DenseEncoder:
    def __init__(
        self, model: "SentenceTransformer", documents: Sequence[str], prefix: str | None
    ) -> None:
        self._model, self._prefix = model, query_prefix(model, prefix)
        path = _cache_path(model, documents)
        if path.is_file():
            self._documents = np.load(path)
            return
        self._documents = self._encode(documents, document_prefix(model))
        np.save(stored := io.BytesIO(), self._documents)
        with suppress(OSError):  # the cache may be read-only
            write_bytes(path, stored.getvalue())

    def scores(self, queries: Sequence[str]) -> np.ndarray:
        return self._encode(queries, self._prefix) @ self._documents.T

    def _encode(self, texts: Sequence[str], prefix: str) -> np.ndarray:
        texts = list(map(valid, texts))
        vectors = self._model.encode(texts, prompt=prefix, show_progress_bar=False).astype(
            "float32"
        )
        return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _cache_path(model: "SentenceTransformer", documents: Sequence[str]) -> Path:
    """Returns the file for the documents' embeddings. Its name comes from the weights, since those
    under a folder's or a Hub name may change."""
    digest = hashlib.sha256(json.dumps([str(model), model.prompts, *documents]).encode())
    for weights in model.parameters():
        sample = weights.detach().flatten()[:: max(1, weights.numel() // _FINGERPRINT_SAMPLES)]
        digest.update(sample.float().cpu().numpy().tobytes())
    return platformdirs.user_cache_path("vwjax") / "embeddings" / f"{digest.hexdigest()[:32]}.npy"
