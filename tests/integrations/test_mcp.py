"""The MCP server, through the SDK's own client."""

import base64
import io
import json
import os
import sys

import anyio
import httpx2
import pytest
from fastapi.testclient import TestClient
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from PIL import Image

from tests.helpers import server
from vwjax.agent import EpisodeSettings
from vwjax.agent.toolboxes import tool_schemas
from vwjax.cli.main import main
from vwjax.data import generate_case
from vwjax.data.building.seeds import generated_seeds
from vwjax.data.building.split_writer import SplitWriter
from vwjax.data.sources.unbuilt import UnbuiltBenchmark
from vwjax.data.themes import builtin_themes
from vwjax.data.variants import benchmark_library
from vwjax.integrations import mcp_clients, mcp_server
from vwjax.integrations.mcp_tools import Workbench, Workshop

SMALL = ["--data", "generated", "--episode.width", "64", "--episode.height", "64"]
SMALL += ["--episode.room", "8", "--episode.retriever", "lexical"]
VERSION = "2025-11-25"
TOKEN = "a-secret-of-some-length"


async def text(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == result.content[0].text.startswith("error:")
    return result.content[0].text


@pytest.mark.integration
def test_a_task_is_solved_and_saved_over_stdio(tmp_path):
    root, case = tmp_path / "我的 worlds", generate_case(1)
    arguments = ["-m", "vwjax", "mcp", "--root", str(root), *SMALL]
    launch = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def session():
        async with Client(launch) as client:
            listed = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
            for schema in tool_schemas(EpisodeSettings()):
                assert listed[schema["function"]["name"]] == schema["function"]["parameters"]
            seen, *views = (await client.call_tool("start_task", {"index": 1})).content
            assert seen.text.startswith(case.request)
            sizes = [Image.open(io.BytesIO(base64.b64decode(view.data))).size for view in views]
            assert sizes == [(64, 64)] * 5

            async def reward():
                return json.loads(await text(client, "verify"))["total_reward"]

            assert await reward() == 0
            assert await text(client, "asset_delete", id=case.solution[0].instance_id) == "done"
            assert "- barrel" in await text(client, "asset_retrieve", query="barrel")
            assert "added" in await text(client, "asset_add", asset="barrel", x=1, y=1)
            assert (await reward(), await text(client, "undo"), await reward()) == (0, "undone", 1)
            assert "error: id: Input should be" in await text(client, "asset_delete", id="x")
            assert "saved" in await text(client, "save", folder="答案 1")
            solved = await text(client, "look")
            await text(client, "start_empty")
            assert await text(client, "open", folder="答案 1") == solved

    anyio.run(session)
    assert main(["score", str(root)]) == 0


@pytest.mark.integration
def test_32_clients_at_once_have_a_world_each_and_need_the_token():
    async def build(url, number, everyone):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        # Every fourth speaks only the protocol that has no sessions.
        mode = "auto" if number % 4 else "2026-07-28"
        headers |= {} if number % 4 else {"Vwjax-Client": f"client {number}"}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=300, trust_env=False) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            assert await text(client, "asset_add", asset="crate", x=number, y=1) == "added 1"
            everyone.append(number)
            while len(everyone) < 32:
                await anyio.sleep(0.05)
            assert await text(client, "asset_translate", id=1, dy=number) == "done"
            lines = (await text(client, "look")).splitlines()
            assert [line.split()[:5] for line in lines[2:]] == [
                f"- crate 1 {number} {number + 1}".split()
            ]

    async def crowd(url):
        async with anyio.create_task_group() as group:
            everyone = []
            for number in range(32):
                group.start_soon(build, url, number, everyone)
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False
            ) as http,
            Client(streamable_http_client(url, http_client=http), mode="2026-07-28") as nameless,
        ):
            assert "has no session" in await text(nameless, "look")

    with server("mcp", "--http", *SMALL, VWJAX_TOKEN=TOKEN) as url:
        anyio.run(crowd, url)
        assert httpx2.post(url, json={}, trust_env=False).status_code == 401


@pytest.mark.parametrize("command", [["mcp", "--http"], ["serve"]])
def test_no_server_starts_off_loopback_without_a_token(command, capsys, monkeypatch):
    monkeypatch.delenv("VWJAX_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    assert main([*command, "--host", "0.0.0.0"]) == 2
    assert "set VWJAX_TOKEN" in capsys.readouterr().err


def test_clients_stay_inside_the_folder_and_overwrite_nothing(tmp_path):
    root, settings = tmp_path / "root", EpisodeSettings(views=(), room=8)
    mine, yours = (Workbench(Workshop("generated", root, settings)) for _ in range(2))
    assert mine.call("save", {"folder": "a/b"}) == mine.call("save", {"folder": "a/b"})
    assert "already exists" in yours.call("save", {"folder": "a/b"})[0]
    (root / "a/b").rename(tmp_path / "secret")
    (root / "link").symlink_to(tmp_path / "secret")
    (root / "inner").mkdir()
    (root / "inner/query.json").symlink_to(tmp_path / "secret/query.json")
    before = sorted(tmp_path.rglob("*"))
    for folder in ("../secret", str(tmp_path / "secret"), "link", "link/new", "inner", ".", "a\0b"):
        for tool in ("open", "save"):
            assert "server's folder" in mine.call(tool, {"folder": folder})[0]
    assert sorted(tmp_path.rglob("*")) == before
    assert (
        "without --root"
        in Workbench(Workshop("generated", None, settings)).call("save", {"folder": "a"})[0]
    )


def test_ended_sessions_are_freed_and_a_full_server_refuses_a_newcomer(monkeypatch):
    for module in (mcp_clients, mcp_server):
        monkeypatch.setattr(module, "MAX_CLIENTS", 2)
    app = mcp_server.http_app(Workshop("generated", None, EpisodeSettings(views=(), room=8)))

    with TestClient(app) as http:

        def ask(session, method, **params):
            headers = {"accept": "application/json, text/event-stream"}
            headers |= (
                {"mcp-session-id": session, "mcp-protocol-version": VERSION} if session else {}
            )
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return http.post("/mcp", json=body, headers=headers)

        def begin():
            named = {"clientInfo": {"name": "test", "version": "1"}, "capabilities": {}}
            return ask(None, "initialize", protocolVersion=VERSION, **named)

        def use(session, tool, **arguments):
            answer = ask(session, "tools/call", name=tool, arguments=arguments).json()
            return answer["result"]["content"][0]["text"]

        first = begin().headers["mcp-session-id"]
        use(first, "asset_add", asset="crate", x=1, y=1)
        for _ in range(4):
            passing = begin().headers["mcp-session-id"]
            assert use(passing, "asset_add", asset="oak", x=1, y=1) == "added 1"
            assert begin().status_code == 503
            http.delete("/mcp", headers={"mcp-session-id": passing})
        assert "- crate" in use(first, "look")


@pytest.mark.integration
def test_a_first_task_and_search_wait_for_neither_the_benchmark_nor_an_encoder(
    tmp_path, monkeypatch
):
    warmed = []
    monkeypatch.setattr("vwjax.integrations.mcp_search.resolve_encoder", lambda _: "an encoder")
    monkeypatch.setattr(
        "vwjax.integrations.mcp_search.retriever_for", lambda *asked: warmed.append(asked)
    )
    bench = Workbench(Workshop("builtin", None, EpisodeSettings(width=64, height=64)))
    seeds = generated_seeds(benchmark_library(), list(builtin_themes().values()), 0, 1)
    index = SplitWriter("test", seeds, 0, 1).kinds.index("reconstruction")
    said, *pictures = bench.call("start_task", {"index": index})
    assert "copy of the place" in said
    assert {each.name for each in tmp_path.glob("cache/*")} <= {"shapes"}
    assert "cottage" in bench.call("asset_retrieve", {"query": "cottage"})[0]

    first = UnbuiltBenchmark().case("test", index).solution[0]
    bench.call(
        "asset_add",
        dict(zip(("asset", "x", "y", "z", "yaw"), (first.name, *first.vector), strict=True)),
    )
    _, *later = bench.call("look", {})
    assert len(later) == 5 + len(pictures) and (later[-1] == pictures[-1]).all()
    assert json.loads(bench.call("verify", {})[0])["aspects"]["matched"] == 1 and len(warmed) == 1
