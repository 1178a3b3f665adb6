"""Faults that a real server cannot be asked for, from a stand-in that speaks its routes."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.rl.rig import records, smoke
from vwjax.cli.main import main
from vwjax.rl import train
from vwjax.rl.config.machines import VllmSettings
from vwjax.rl.sampling.vllm.pool import Pool
from vwjax.rl.sampling.vllm.server import GenerateRequest, Release, Server
from vwjax.utils.errors import ServiceError

REQUEST = GenerateRequest({"token_ids": [1, 2]}, {"seed": 40}, [1, 2])


class Routes(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.answer(200)

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        server.version = body.get("new_version", server.version)
        if self.path != "/inference/v1/generate":
            return self.answer(200)
        server.asked.append(body["sampling_params"]["n"])
        fault = server.faults.pop(0) if server.faults else None
        if fault == "hang":
            return server.ended.wait()
        if isinstance(fault, int):
            return self.answer(fault, "no")
        choice = {
            "finish_reason": "abort" if fault == "abort" else "stop",
            "weight_versions": [{"version": "older" if fault == "stale" else server.version}],
        }
        doubled = {"prompt_token_ids": [1, 1, 2]} if fault == "doubled" else {}
        count = 1 if fault == "cut" else server.asked[-1]
        events = []
        for n in reversed(range(server.asked[-1])[-count:]):  # its token is the seed that drew it
            drawn = {
                "content": [{"token_id": body["sampling_params"]["seed"] % 97 + n, "logprob": -0.5}]
            }
            events += [{"choices": [choice | {"index": n, "logprobs": drawn}], **doubled}]
        return self.answer(200, "".join(f"data: {json.dumps(each)}\n\n" for each in events))

    def answer(self, status, text=""):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())


@pytest.fixture
def stand_ins():
    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Routes) for _ in range(2)]
    for server in servers:
        server.faults, server.asked, server.version = [], [], None
        server.ended, server.url = threading.Event(), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield servers
    for server in servers:
        server.ended.set()
        server.shutdown()
        server.server_close()


def pool_of(stand_ins, timeout_s=30):
    pool = Pool([Server(VllmSettings(timeout_s=timeout_s), each.url) for each in stand_ins], 2)
    pool.start()
    pool.publish(Release("1", Path("weights"), is_adapter=False, has_experts=False))
    return pool


@pytest.mark.parametrize("fault", ["hang", 500, "abort", "stale", "cut"])
def test_a_fault_costs_a_retry_of_the_replies_that_are_missing(stand_ins, fault):
    stand_ins[0].faults = [fault]
    pool = pool_of(stand_ins[:1], timeout_s=2)
    found = {number: each.tokens.tolist() for number, each in pool.generate("a", REQUEST, 3)}
    assert found == {0: [40], 1: [41], 2: [42]}
    assert (pool.retried, stand_ins[0].asked) == (1, [3, 2 if fault == "cut" else 3])


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([500] * 3, "failed 3 times"),
        ([400], "status 400"),
        (["doubled"], "as 3 tokens that differ"),
    ],
)
def test_a_lasting_fault_is_an_error_and_no_reply(stand_ins, faults, message):
    stand_ins[0].faults = faults
    with pytest.raises(ServiceError, match=message):
        list(pool_of(stand_ins[:1]).generate("a", REQUEST, 1))
    assert not faults


def test_episodes_are_spread_over_servers_and_each_stays_on_its_own(stand_ins):
    pool, episodes = pool_of(stand_ins), [1, 2, 3, 4] * 3  # each is known by its count of replies
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda count: list(pool.generate(count, REQUEST, count)), episodes))
    assert [(len(each.asked), len(set(each.asked))) for each in stand_ins] == [(6, 2), (6, 2)]


@pytest.mark.integration
def test_a_server_with_another_model_stops_the_run_before_any_reward(stand_ins, tmp_path):
    config = smoke(warmup={"steps": 0}, vllm={"urls": [each.url for each in stand_ins]})
    with pytest.raises(ServiceError, match=r"differ by .* past vllm\.max_error of 0\.001"):
        train(config, tmp_path)
    assert records(tmp_path) == []


def test_a_wrong_address_or_environment_is_found_before_any_training(tmp_path, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for flags, message in [
            (["--vllm.urls", f"http://127.0.0.1:{deaf.getsockname()[1]}"], "does not answer at"),
            (["--vllm.environment", str(tmp_path)], "has no bin/python"),
        ]:
            assert main(["train", "smoke", *flags, "--out", str(tmp_path / "run")]) == 2
            assert message in capsys.readouterr().err
    assert not (tmp_path / "run/metrics.jsonl").exists()
