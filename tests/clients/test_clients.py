"""Both real SDKs, against a server that speaks their wire formats."""

import time

import numpy as np
import pytest

from tests.wire import KEY, chat_model, serving
from vwjax import InputError
from vwjax.clients.asking import Asker, CapError, Form
from vwjax.clients.chat import UnansweredError
from vwjax.clients.connect import connect
from vwjax.errors import ServiceError

pytestmark = [
    pytest.mark.parametrize("service", ["openai", "gemini"]),
    pytest.mark.usefixtures("keys"),
]

PICTURE = np.zeros((8, 8, 3), np.uint8)


class Said(Form):
    request: str


def test_an_answer_is_paid_for_once_and_calls_are_capped(service):
    with chat_model(service, lambda sent: {"request": sent.text}) as (model, seen):
        asker = Asker(connect(model), max_calls=2)
        for picture in (PICTURE, PICTURE, PICTURE + 1):
            assert asker.ask("Echo.", ["你好", picture], Said).request == "你好"
        with pytest.raises(CapError):
            asker.ask("Echo.", ["again"], Said)
    assert [(each.system, each.images) for each in seen] == [("Echo.", 1)] * 2
    assert (seen[0].schema["required"], seen[0].schema["additionalProperties"]) == (
        ["request"],
        False,
    )
    assert asker.usage == {
        "calls": 2,
        "cached": 1,
        "failed": 0,
        "input_tokens": 200,
        "output_tokens": 20,
    }


def test_the_sdk_retries_429_and_500(service, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    replies = iter([429, 500, {"request": "ok"}])
    with chat_model(service, lambda _: next(replies)) as (model, seen):
        assert Asker(connect(model)).ask("", ["x"], Said).request == "ok"
    assert len(seen) == 3


def test_a_fault_is_no_answer_is_not_cached_and_never_shows_the_key(service):
    faults = {
        "blocked": "refused|blocked",
        "empty": "empty",
        "cut off": "cut off",
        "{1}": "unreadable",
    }
    faults |= {500: r"\[key\]", "slow": "(?i)time"}
    replies = iter([*faults, 401])

    def reply(_):
        said = next(replies)
        time.sleep(1.5 * (said == "slow"))
        return said

    with chat_model(service, reply) as (model, _):
        asker = Asker(connect(model, timeout_s=1, retries=0))
        for cause in faults.values():
            with pytest.raises(UnansweredError, match=cause) as raised:
                asker.ask("", ["x"], Said)
            assert KEY not in str(raised.value)
        with pytest.raises(ServiceError) as raised:
            asker.ask("", ["x"], Said)
    assert (type(raised.value), asker.usage["failed"]) == (ServiceError, len(faults))


def test_a_dead_server_an_unknown_model_or_no_key_fails_at_once(service, monkeypatch):
    with chat_model(service, pytest.fail) as (model, _), pytest.raises(ServiceError, match="other"):
        connect(model.replace(":m@", ":other@"))
    with serving(lambda *_: (503, {})) as url, pytest.raises(ServiceError, match="503"):
        connect(f"{service}:m@{url}", retries=0)
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(InputError, match=r"set \w+_API_KEY"):
        connect(f"{service}:m")
