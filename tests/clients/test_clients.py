"""Both real SDKs, against a server that speaks their wire formats."""

import time

import numpy as np
import pytest

from tests.wire import KEY, chat_model, serving
from vwjax import InputError
from vwjax.clients import gemini, openai_chat
from vwjax.clients.asking import Asker, CapError, Form
from vwjax.clients.chat import UnansweredError
from vwjax.clients.connect import connect
from vwjax.clients.keys import key_for
from vwjax.utils.errors import ServiceError

pytestmark = [
    pytest.mark.parametrize("service", ["openai", "openai-responses", "gemini"]),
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


def test_a_fault_is_no_answer_is_not_cached_and_never_shows_the_key(service, monkeypatch):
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
        monkeypatch.setenv("VWJAX_SERVER_KEYS", f"{model.partition('@')[2]}=OPENAI_API_KEY")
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


def test_a_server_is_sent_a_key_only_if_the_user_names_one_for_it(service, monkeypatch):
    heard = []
    monkeypatch.setenv("OPENAI_ORG_ID", "my-organisation")
    monkeypatch.setenv("OWN_KEY", "for-this-server")
    with chat_model(service, lambda sent: {"request": "ok"}, heard) as (model, _):
        url = model.partition("@")[2]
        monkeypatch.setenv("VWJAX_SERVER_KEYS", "https://127.0.0.1:1=OWN_KEY")
        for variable in ("OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
            monkeypatch.setenv(variable, url)
        for name in (model, f"{service}:m", model.replace("openai:", "vllm:")):
            Asker(connect(name)).ask("", ["x"], Said)
        secrets = (KEY, "my-organisation", "for-this-server")
        assert len(heard) >= 4 and not [each for each in secrets if each in "".join(heard)]
        monkeypatch.setenv("VWJAX_SERVER_KEYS", f"{url}=OWN_KEY")
        connect(model)
    assert "for-this-server" in heard[-1] and KEY not in heard[-1]


def test_a_provider_s_key_goes_to_its_own_origin_alone(service):
    module = gemini if service == "gemini" else openai_chat
    near_misses = [module.URL.replace("https", "http"), module.URL.replace(".com", ".com.invalid")]
    found = [key_for(url, module.URL, ["OPENAI_API_KEY"]) for url in (module.URL, *near_misses)]
    assert found == [KEY, "", ""]


def test_two_servers_with_one_model_name_share_no_cached_answer(service):
    with (
        chat_model(service, lambda _: {"request": "yes"}) as (first, _),
        chat_model(service, lambda _: {"request": "no"}) as (second, _),
    ):
        found = [Asker(connect(model)).ask("", ["x"], Said).request for model in (first, second)]
    assert found == ["yes", "no"]
