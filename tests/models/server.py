"""A scripted HTTP server on loopback that streams replies in each provider's wire format.

It answers 400 to what that provider would reject.
"""

import json
import sys
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import monotonic

from orchestrator import TokenUsage
from tests.models.rules import rejection

SIGNATURE = "c2lnbmVkLXRob3VnaHQ="


@dataclass
class Reply:
    text: tuple = ()  # one piece for each chunk
    calls: tuple = ()  # (name, arguments as JSON text)
    thought: str = ""
    finish: str = "stop"
    usage: TokenUsage | None = field(default_factory=lambda: TokenUsage(20, 5))
    # Instead of finishing: "end" the body, "drop" the connection, send an "error" event, or "hang".
    then: str | None = None


@dataclass
class Status:
    code: int
    body: object = field(default_factory=lambda: {"error": {"message": "scripted fault"}})
    headers: dict = field(default_factory=dict)


HANG, DROP = "hang", "drop"


def chat(reply):
    def chunk(choices, **rest):
        return {
            "id": "c",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
            "choices": choices,
        } | rest

    def delta(finish=None, **fields):
        return chunk([{"index": 0, "delta": fields, "finish_reason": finish}])

    body = [delta(role="assistant")]
    body += [delta(reasoning_content=reply.thought)] if reply.thought else []
    body += [delta(content=piece) for piece in reply.text]
    for i, (name, arguments) in enumerate(reply.calls):
        start = {
            "id": f"call_{i}",
            "type": "function",
            "function": {"name": name, "arguments": arguments[:3]},
        }
        body.append(delta(tool_calls=[{"index": i} | start]))
        body.append(delta(tool_calls=[{"index": i, "function": {"arguments": arguments[3:]}}]))
    reasons = {"stop": "tool_calls" if reply.calls else "stop", "filtered": "content_filter"}
    end = [delta(reasons.get(reply.finish, reply.finish))]
    if u := reply.usage:
        usage = {"prompt_tokens": u.input, "completion_tokens": u.output, "total_tokens": u.input + u.output}
        end.append(chunk([], usage=usage | {"prompt_tokens_details": {"cached_tokens": u.cache_read}}))
    return body, [*end, "[DONE]"], {"error": {"type": "server_error", "message": "overloaded"}}


def responses(reply):
    def whole(kind, status, **rest):
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
        return {"type": f"response.{kind}", "response": response | {"status": status} | rest}

    def event(kind, **rest):
        return {"type": f"response.{kind}", "output_index": 0} | rest

    body = [whole("created", "in_progress")]
    if reply.thought:
        item = {"type": "reasoning", "id": "rs_1", "summary": []}
        body.append(event("output_item.added", item=item))
        body.append(event("output_item.done", item=item | {"encrypted_content": SIGNATURE}))
    body += [
        event("output_text.delta", item_id="msg_1", content_index=0, delta=piece) for piece in reply.text
    ]
    for i, (name, arguments) in enumerate(reply.calls):
        item = {
            "type": "function_call",
            "id": f"fc_{i}",
            "call_id": f"call_{i}",
            "name": name,
            "arguments": "",
        }
        body.append(event("output_item.added", item=item))
        body.append(event("function_call_arguments.delta", item_id=f"fc_{i}", delta=arguments))
    usage = (u := reply.usage) and {
        "input_tokens": u.input,
        "output_tokens": u.output,
        "total_tokens": u.input + u.output,
        "input_tokens_details": {"cached_tokens": u.cache_read},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    if reply.finish == "stop":
        end = whole("completed", "completed", usage=usage)
    else:
        reason = {"length": "max_output_tokens", "filtered": "content_filter"}.get(reply.finish, reply.finish)
        end = whole("incomplete", "incomplete", usage=usage, incomplete_details={"reason": reason})
    return body, [end], whole("failed", "failed", error={"code": "server_error", "message": "overloaded"})


def anthropic(reply):
    u = reply.usage or TokenUsage()
    usage = {
        "input_tokens": u.input - u.cache_read - u.cache_write,
        "cache_read_input_tokens": u.cache_read,
        "cache_creation_input_tokens": u.cache_write,
        "output_tokens": 0,
    }
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    blocks = []
    if reply.thought:
        deltas = [{"type": "thinking_delta", "thinking": reply.thought}]
        deltas.append({"type": "signature_delta", "signature": SIGNATURE})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": t} for t in reply.text]))
    for i, (name, arguments) in enumerate(reply.calls):
        start = {"type": "tool_use", "id": f"call_{i}", "name": name, "input": {}}
        blocks.append((start, [{"type": "input_json_delta", "partial_json": arguments}]))
    body = [{"type": "message_start", "message": message}]
    for index, (start, deltas) in enumerate(blocks):
        body.append({"type": "content_block_start", "index": index, "content_block": start})
        body += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        body.append({"type": "content_block_stop", "index": index})
    reasons = {
        "stop": "tool_use" if reply.calls else "end_turn",
        "length": "max_tokens",
        "filtered": "refusal",
    }
    delta = {"stop_reason": reasons.get(reply.finish, reply.finish)}
    end = [
        {"type": "message_delta", "delta": delta, "usage": {"output_tokens": u.output}},
        {"type": "message_stop"},
    ]
    return body, end, {"type": "error", "error": {"type": "overloaded_error", "message": "overloaded"}}


def gemini(reply):
    def chunk(*parts, **rest):
        return {"candidates": [{"content": {"role": "model", "parts": parts}} | rest], "modelVersion": "m"}

    body = [chunk({"text": reply.thought, "thought": True})] if reply.thought else []
    body += [chunk({"text": piece}) for piece in reply.text]
    signed = {"thoughtSignature": SIGNATURE} if reply.thought else {}
    for i, (name, arguments) in enumerate(reply.calls):
        body.append(
            chunk({"functionCall": {"id": f"call_{i}", "name": name, "args": json.loads(arguments)}} | signed)
        )
    reasons = {"stop": "STOP", "length": "MAX_TOKENS", "filtered": "SAFETY"}
    end = chunk(finishReason=reasons.get(reply.finish, "MALFORMED_FUNCTION_CALL"))
    if u := reply.usage:
        # Gemini reports thinking apart from the rest of the output.
        end["usageMetadata"] = {
            "promptTokenCount": u.input,
            "cachedContentTokenCount": u.cache_read,
            "candidatesTokenCount": u.output - 1,
            "thoughtsTokenCount": 1,
        }
    return body, [end], {"error": {"code": 503, "status": "UNAVAILABLE", "message": "overloaded"}}


FORMATS = {"/chat/completions": chat, "/responses": responses, "/messages": anthropic, "/models/": gemini}


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    port: int
    time: float = field(default_factory=monotonic)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, headers, body, self.client_address[1])
        if any(mark in self.path for mark in ("count_tokens", "input_tokens", "countTokens")):
            count = self.server.count
            return self.answer(
                Status(200, {"input_tokens": count, "totalTokens": count}) if count else Status(404)
            )
        self.server.requests.append(received)
        if reason := rejection(self.path, body):
            return self.answer(Status(400, {"error": {"type": "invalid_request_error", "message": reason}}))
        step = self.server.script.popleft() if self.server.script else Status(400, "The script has run out")
        step = step(body) if callable(step) else step  # for requests that come in any order
        if isinstance(step, Status):
            self.answer(step)
        elif isinstance(step, Reply):
            self.stream(step)
        else:
            self.abandon(step)

    def answer(self, status):
        data = (status.body if isinstance(status.body, str) else json.dumps(status.body)).encode()
        self.begin(
            status.code, {"content-type": "application/json", "content-length": len(data)} | status.headers
        )
        self.wfile.write(data)

    def stream(self, reply):
        body, end, error = next(wire for mark, wire in FORMATS.items() if mark in self.path)(reply)
        self.begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for event in body + {None: end, "error": [error]}.get(reply.then, []):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.chunk(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
        if reply.then in (HANG, DROP):
            self.abandon(reply.then)
        else:
            self.chunk(b"")

    def abandon(self, how):
        self.close_connection = True
        if how == HANG:
            self.server.hanging.set()
            with suppress(ConnectionError):
                self.rfile.read(1)  # returns when the client hangs up
            self.server.hung_up.set()

    def begin(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = deque()
        self.requests = []
        self.count = None  # what its token counting endpoint says, if it has one
        self.hanging, self.hung_up = threading.Event(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # a client may hang up at any time
            super().handle_error(request, address)

    def will(self, *steps):
        self.script.extend(steps)
