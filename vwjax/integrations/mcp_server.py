"""The MCP server: the protocol's side of `mcp_tools`."""

import base64
from typing import Any

import anyio
import mcp.types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.types import Message, Receive, Scope, Send

from vwjax.clients.chat import jpeg, valid
from vwjax.integrations.mcp_clients import IDLE_S, MAX_CLIENTS, Client, Clients
from vwjax.integrations.mcp_tools import Content, Workshop
from vwjax.integrations.servers import App
from vwjax.utils.files import JsonObject

_SESSION_HEADER, _CLIENT_HEADER = "mcp-session-id", "vwjax-client"
_NO_SESSION = (
    "error: this request has no session, so it has no world. Connect with the initialize "
    "handshake, or send a secret name of your own in the header Vwjax-Client."
)


def make_server(shop: Workshop, clients: Clients) -> Server[Any]:
    one_at_a_time = anyio.CapacityLimiter(1)  # libraries and retrievers are shared

    def call(client: Client, name: str, arguments: JsonObject) -> list[Any]:
        bench = clients.bench_of(client)
        return _blocks([bench] if isinstance(bench, str) else bench.call(name, arguments))

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        blocks = _blocks([_NO_SESSION])
        if client := _client_of(context):
            asked = (client, params.name, params.arguments or {})
            blocks = await anyio.to_thread.run_sync(call, *asked, limiter=one_at_a_time)
        return types.CallToolResult(content=blocks, is_error=blocks[0].text.startswith("error:"))

    async def list_tools(*_: object) -> types.ListToolsResult:
        tools = [
            types.Tool(name=s["name"], description=s["description"], input_schema=s["parameters"])
            for s in shop.schemas
        ]
        return types.ListToolsResult(tools=tools)

    return Server(
        "vwjax", instructions=shop.instructions, on_list_tools=list_tools, on_call_tool=call_tool
    )


def _client_of(context: Any) -> Client | None:
    if context.request is None:  # over stdio, a process has one client
        return "stdio", ""
    has_session = context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS
    header = _SESSION_HEADER if has_session else _CLIENT_HEADER
    return (header, name) if (name := context.request.headers.get(header)) else None


def _blocks(content: Content) -> list[Any]:
    return [
        types.TextContent(text=valid(part))
        if isinstance(part, str)
        else types.ImageContent(data=base64.b64encode(jpeg(part)).decode(), mime_type="image/jpeg")
        for part in content
    ]


def run_over_stdio(shop: Workshop) -> None:
    async def run() -> None:
        server = make_server(shop, Clients(shop))
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


def http_app(shop: Workshop) -> App:
    server = make_server(shop, clients := Clients(shop))

    # The 2026 protocol has no sessions, so clients that can choose are offered the earlier ones.
    async def discover(*_: object) -> types.DiscoverResult:
        versions = list(HANDSHAKE_PROTOCOL_VERSIONS)
        return types.DiscoverResult(
            supported_versions=versions, capabilities=server.get_capabilities()
        )

    server.add_request_handler("server/discover", types.RequestParams, discover)
    guarded_by_us = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    protocol = server.streamable_http_app(
        json_response=True,
        transport_security=guarded_by_us,
        session_idle_timeout=IDLE_S,
        max_sessions=MAX_CLIENTS,
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def free_if_ended(message: Message) -> None:
            if scope["method"] == "DELETE" and message.get("status") == 200:
                session = dict(scope["headers"]).get(_SESSION_HEADER.encode(), b"")
                clients.end((_SESSION_HEADER, session.decode("latin-1")))
            await send(message)

        await protocol(scope, receive, free_if_ended if scope["type"] == "http" else send)

    return app
