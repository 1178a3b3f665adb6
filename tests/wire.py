"""Loopback servers that speak the Hub's, OpenAI's and Gemini's wire formats."""

import base64
import hashlib
import inspect
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "0123456789abcdef0123456789abcdef01234567"
KEY = "sk-test-0123456789"


@contextmanager
def serving(answer, heard=None):
    """`answer(method, path, body)` gives a status, bytes, JSON or a stream of it, and headers.
    The list `heard` gains each request's headers, as text."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            if heard is not None:
                heard.append(str(self.headers))
            path = unquote(urlparse(self.path).path)
            status, content, *headers = answer(self.command, path, sent and json.loads(sent))
            self.send_response(status)
            if inspect.isgenerator(content):
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                for event in content:
                    self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
                return
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            own = {"Content-Type": "application/json", "Content-Length": len(content)}
            for name, value in (own | dict(*headers)).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # a client that timed out has hung up
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class HubRepository:
    """A folder as the dataset `lab/bench`."""

    def __init__(self, folder):
        self.folder, self.downloaded = folder, []

    def __call__(self, method, path, _):
        if path.startswith("/api/datasets/lab/bench/tree/"):
            files = [each for each in self.folder.rglob("*") if each.is_file()]
            names = [each.relative_to(self.folder).as_posix() for each in files]
            return 200, [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
        if path.startswith("/api/datasets/lab/bench"):
            return 200, {"id": "lab/bench", "sha": COMMIT}
        name = path.removeprefix(f"/datasets/lab/bench/resolve/{COMMIT}/")
        if name == path:
            return 404, {"error": "Repository not found"}, {"X-Error-Code": "RepoNotFound"}
        content = (self.folder / name).read_bytes()
        self.downloaded += [name] * (method == "GET")
        return (
            200,
            content,
            {"ETag": f'"{hashlib.sha1(content).hexdigest()}"', "X-Repo-Commit": COMMIT},
        )


def signature(turn):
    return base64.b64encode(f"signed {turn}".encode()).decode()


class Sent:
    """A request to either service, in one shape."""

    def __init__(self, service, body):
        self.service, self.body = service, body
        if service == "openai":
            self.system = body["messages"][0]["content"]
            turns = [m["content"] for m in body["messages"] if isinstance(m["content"], list)]
            self.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        elif service == "responses":
            self.system = body["instructions"]
            shown = (
                i["content"] if i.get("role") == "user" else i.get("output") for i in body["input"]
            )
            turns = [each for each in shown if isinstance(each, list)]
            self.schema = body.get("text", {}).get("format", {}).get("schema")
        else:
            self.system = body["systemInstruction"]["parts"][0]["text"]
            turns = [_opened(each["parts"]) for each in body["contents"] if each["role"] == "user"]
            self.schema = body["generationConfig"].get("responseJsonSchema")
        self.turn = len(turns)
        self.text = "".join(part.get("text", "") for part in turns[-1])
        pictured = {"image_url", "inlineData", "inline_data"}
        self.images = sum(bool(pictured & part.keys()) for part in turns[-1])


def _opened(parts):
    """Gemini's parts, with what the last function response holds in its place."""
    responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
    inner = [
        part
        for last in responses[-1:]
        for part in ({"text": last["response"]["output"]}, *last.get("parts", ()))
    ]
    return [part for part in parts if "functionResponse" not in part] + inner


class ChatModel:
    """Serves the model `m`. `reply(sent)` gives text, JSON, a list of calls, an HTTP status, a
    whole status and body, or one of the faults "blocked", "empty" and "cut off". A generator's
    words are streamed, and then the stream breaks off."""

    def __init__(self, reply, name="m"):
        self.reply, self.name, self.seen = reply, name, []

    def __call__(self, method, path, body):
        if method == "GET":
            is_known = path.endswith(("/models", f"/models/{self.name}"))
            listed = {"data": [{"id": self.name}], "name": f"models/{self.name}", "thinking": True}
            return (200, listed) if is_known else self._error(404)
        if body.get("model", self.name) != self.name:
            return self._error(404)
        service = {"completions": "openai", "responses": "responses"}.get(path.split("/")[-1])
        self.seen.append(sent := Sent(service or "gemini", body))
        said = self.reply(sent)
        if isinstance(said, int):
            return self._error(said)
        if isinstance(said, tuple):
            return said
        if inspect.isgenerator(said):
            return 200, (_chunk(sent.service, words) for words in said)
        calls = said if isinstance(said, list) else []
        text = json.dumps(said) if isinstance(said, dict) else "" if calls else said
        fault = text if text in ("blocked", "empty", "cut off") else None
        text = {"blocked": "", "empty": "", "cut off": '{"request": "Bui'}.get(fault, text)
        whole = getattr(self, f"_{sent.service}")(text, calls, fault, sent.turn)
        return 200, _in_chunks(whole) if body.get("stream") or ":stream" in path else whole

    def _error(self, status):
        error = {"code": status, "message": f"Failed, with the key {KEY}", "status": "FAILED"}
        return status, {"error": error}, {"retry-after-ms": "1"}

    def _openai(self, text, calls, fault, turn):
        made = [
            {
                "id": f"call-{turn}-{number}",
                "type": "function",
                "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
            }
            for number, call in enumerate(calls)
        ]
        message = {"role": "assistant", "content": text or None, "tool_calls": made or None}
        ending = {"blocked": "content_filter", "cut off": "length"}.get(fault, "stop")
        choice = {"index": 0, "message": message, "finish_reason": ending}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        return {
            "id": "1",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }

    def _responses(self, text, calls, fault, turn):
        output = [
            {"type": "reasoning", "id": "r", "summary": [], "encrypted_content": signature(turn)}
        ]
        said = [{"type": "output_text", "text": text, "annotations": []}]
        output += [{"type": "message", "role": "assistant", "content": said}] * bool(text)
        output += [
            {"type": "function_call", "call_id": f"call-{turn}-{number}", "name": call["name"]}
            | {"arguments": json.dumps(call["arguments"])}
            for number, call in enumerate(calls)
        ]
        why = {"blocked": "content_filter", "cut off": "max_output_tokens"}.get(fault)
        ending = {"status": "incomplete", "incomplete_details": {"reason": why}}
        usage = {"input_tokens": 100, "output_tokens": 10}
        return {"output": output, "usage": usage} | (ending if why else {"status": "completed"})

    def _gemini(self, text, calls, fault, turn):
        if fault == "blocked":
            return {"promptFeedback": {"blockReason": "SAFETY"}}
        parts = [{"text": text}] * bool(text)
        parts += [
            {
                "functionCall": {"name": c["name"], "args": c["arguments"]},
                "thoughtSignature": signature(turn),
            }
            for c in calls
        ]
        ending = "MAX_TOKENS" if fault == "cut off" else "STOP"
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 6}
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": ending}
        return {"candidates": [candidate], "usageMetadata": usage}


def _chunk(service, words="", ending=None, **delta):
    if service == "gemini":
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": words}]}}]}
    choice = {"index": 0, "delta": {"content": words} | delta, "finish_reason": ending}
    return {
        "id": "1",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "m",
        "choices": [choice],
    }


def _in_chunks(whole):
    """Text comes three letters at a time, and OpenAI's arguments in two halves."""
    if "output" in whole:
        texts = [part["text"] for item in whole["output"] for part in item.get("content", ())]
        yield from (
            {"type": "response.output_text.delta", "delta": each} for each in "".join(texts)
        )
        yield {"type": f"response.{whole['status']}", "response": whole}
        return
    if "candidates" in whole:
        parts = whole["candidates"][0]["content"]["parts"]
        text = "".join(part.pop("text", "") for part in parts)
        yield from (_chunk("gemini", text[at : at + 3]) for at in range(0, len(text), 3))
        parts[:] = filter(None, parts)
        yield whole
        return
    (choice,) = whole["choices"]
    text, calls = choice["message"]["content"] or "", choice["message"]["tool_calls"] or []
    yield _chunk("openai", role="assistant")
    yield from (_chunk("openai", text[at : at + 3]) for at in range(0, len(text), 3))
    for index, call in enumerate(calls):
        arguments = call["function"]["arguments"]
        first = call | {"function": call["function"] | {"arguments": arguments[:5]}}
        for half in (first, {"function": {"arguments": arguments[5:]}}):
            yield _chunk("openai", tool_calls=[half | {"index": index}])
    yield _chunk("openai", ending=choice["finish_reason"])


def completion(content, ending="stop", prompt_tokens=100, prompt_text=None, **message):
    """A whole answer in OpenAI's form."""
    message |= {"role": "assistant", "content": content}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10}
    choices = [{"index": 0, "message": message, "finish_reason": ending}]
    return 200, {"choices": choices, "usage": usage, "prompt_text": prompt_text}


@contextmanager
def chat_model(service, reply, heard=None):
    """Gives the model's name, and the list of what it has been sent."""
    with serving(model := ChatModel(reply), heard) as url:
        yield f"{service}:m@{url}{'/v1' * (service != 'gemini')}", model.seen


def judgement(sent, **changes):
    """The answer of a judge who finds nothing wrong but these, in the form that was asked for."""
    answer = {
        "height_issues": [],
        "ecology_issues": [],
        "understanding_evidence": "Read rightly.",
        "understanding": 5,
        "reasoning_evidence": "Done rightly.",
        "reasoning": 4,
        "request_is_feasible": True,
        "reply_says_so": False,
        "searches": [{"entity": "it", "reason": "It suits.", "tier": 1}],
    }
    return {key: (answer | changes)[key] for key in sent.schema["properties"]}
