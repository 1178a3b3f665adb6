"""Puts the questions to the model, several episodes at a time."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from vwjax.clients.asking import Asker, CapError, Filled
from vwjax.clients.chat import UnansweredError
from vwjax.clients.connect import connect
from vwjax.scoring.judge import questions
from vwjax.scoring.judge.evidence import Evidence
from vwjax.scoring.judge.ratings import Ratings
from vwjax.scoring.judge.settings import JudgeSettings
from vwjax.utils.digests import digest_of
from vwjax.utils.errors import ServiceError


class Judge:
    def __init__(self, settings: JudgeSettings) -> None:
        assert settings.model is not None
        client = connect(settings.model, settings.timeout_s, settings.retries, "judge")
        self.settings, self.name = settings, client.name
        deciding = settings.model_dump(include={"temperature", "width", "height"})
        options = settings.model_dump(
            include={"reasoning_effort", "image_detail"}, exclude_defaults=True
        )
        self.digest = digest_of([client.identity, deciding | options, questions.WORDING])
        self._asker = Asker(
            client, max_calls=settings.max_calls, max_tokens=settings.max_tokens, options=options
        )

    @property
    def usage(self) -> dict[str, int]:
        return dict(self._asker.usage)

    def rate_all(self, episodes: Iterable[Evidence]) -> list[Ratings | ServiceError]:
        """Rates each episode, or gives the error that left it unknown. An error that every call
        would meet, such as a revoked key, is raised. `episodes` is read only as threads come free,
        since its pictures are large."""
        free = threading.Semaphore(2 * self.settings.concurrency)
        threads, futures = ThreadPoolExecutor(self.settings.concurrency), list[Future]()
        try:
            for evidence in episodes:
                free.acquire()
                futures.append(threads.submit(self._rate, evidence))
                futures[-1].add_done_callback(lambda _: free.release())
            return [future.result() for future in futures]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _rate(self, evidence: Evidence) -> Ratings | ServiceError:
        try:
            scene = self._ask(questions.scene_question(evidence), questions.SceneForm)
            intent = self._ask(questions.intent_question(evidence), questions.IntentForm)
            retrieval = None
            if evidence.builds and evidence.retrievals:
                retrieval = self._ask(
                    questions.retrieval_question(evidence), questions.RetrievalForm
                )
        except (UnansweredError, CapError) as error:
            return error
        return Ratings.of(scene, intent, retrieval, evidence.builds, evidence.used_tools)

    def _ask(self, question: questions.Question, form: type[Filled]) -> Filled:
        return self._asker.ask(question.system, question.parts, form, self.settings.temperature)
