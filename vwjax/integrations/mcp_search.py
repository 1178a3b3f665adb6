"""Keeps an MCP client from waiting for an encoder, which may take minutes to download."""

import logging
import threading

from vwjax.agent.retrieval import retriever_for
from vwjax.agent.settings import EpisodeSettings
from vwjax.data.library import Library
from vwjax.retriever.index import LEXICAL, resolve_encoder
from vwjax.utils.errors import InputError


class WarmingEncoder:
    """With the retriever `auto`, searches are lexical until the encoder has indexed their
    library."""

    def __init__(self, settings: EpisodeSettings) -> None:
        self._settings, self._started, self._ready = settings, set[Library](), set[Library]()
        self._waits = settings.retriever == "auto" and resolve_encoder("auto") != LEXICAL

    def settings_for(self, library: Library) -> EpisodeSettings:
        if self._waits and library not in self._ready:
            return self._settings.model_copy(update={"retriever": LEXICAL})
        return self._settings

    def warm(self, library: Library) -> None:
        if self._waits and library.assets and library not in self._started:
            self._started.add(library)
            threading.Thread(target=self._index, args=(library,), daemon=True).start()

    def _index(self, library: Library) -> None:
        try:
            retriever_for(library, "auto", self._settings.retriever_on_cpu)
        except InputError as error:
            logging.getLogger(__name__).warning("Searches stay lexical. %s", error)
        else:
            self._ready.add(library)
