"""A loopback chat server whose every answer a test decides. It speaks OpenAI's format by default.

with ChatServer(lambda request: "B" if request.number else "A") as server:
    ...  # provider.base_url=server.url
"""

import json
import socket
import socketserver
import ssl
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(frozen=True)
class Received:
    method: str
    path: str  # with its query
    headers: Mapping[str, str]  # lower-case names
    body: bytes
    number: int  # how many requests came before it

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def prompt(self):
        """The text of the last message."""
        return self.json["messages"][-1]["content"]


@dataclass(frozen=True)
class Response:
    body: Any = ""  # text and bytes go out as they are, and anything else as JSON
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    delay_s: float = 0.0
    drop: bool = False  # close the connection instead of answering, or after the last chunk
    chunks: Sequence[str] = ()  # a streamed body, with `pause_s` before each
    pause_s: float = 0.0


def completion(
    text,
    *,
    id=None,
    created=None,
    model="stand-in",
    fingerprint=None,
    finish_reason="stop",
    logprobs=None,
    **fields,
):
    """A chat-completion body. `logprobs` lists `(token, logprob, [(token, logprob), ...])`."""
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text},
        "finish_reason": finish_reason,
    }
    if logprobs is not None:
        choice["logprobs"] = {"content": logprob_entries(logprobs)}
    words = len((text or "").split())
    return {
        "id": id or f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()) if created is None else created,
        "model": model,
        "system_fingerprint": fingerprint,
        "choices": [choice],
        "usage": {"prompt_tokens": 10, "completion_tokens": words, "total_tokens": 10 + words},
        **fields,
    }


def logprob_entries(tokens):
    return [
        {
            "token": token,
            "logprob": logprob,
            "top_logprobs": [{"token": other, "logprob": score} for other, score in top],
        }
        for token, logprob, top in tokens
    ]


def error(status, message, *, headers=None, **fields):
    """An error response in OpenAI's shape; `fields` are such as `code`, `type` and `param`."""
    return Response({"error": {"message": message, **fields}}, status, headers or {})


class ChatServer:
    """Calls `respond(request)` on each connection's own thread. Text becomes a completion."""

    def __init__(
        self,
        respond: Callable[[Received], "str | Response"] = lambda request: "A",
        *,
        port: int = 0,
        tls: ssl.SSLContext | None = None,
    ):
        self.respond = respond
        self.requests: list[Received] = []
        self.peak_in_flight = 0
        self.connections = 0
        self._in_flight = 0
        self._tls = tls
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._sockets = set()
        self._server = _Listener(("127.0.0.1", port), lambda sock, *_: self._serve(sock))
        self.port = self._server.server_address[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        for sock in list(self._sockets):
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def _serve(self, sock):
        with self._lock:
            self.connections += 1
        with suppress(OSError):  # a client may hang up at any time
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                sock = self._tls.wrap_socket(sock, server_side=True)
            self._sockets.add(sock)
            with sock, sock.makefile("rb") as stream:
                while parts := _read_request(stream):
                    response = self._answer(parts)
                    if response.chunks:
                        _stream(sock, response)
                    elif not response.drop:
                        sock.sendall(_encode(response))
                    if response.drop:
                        break
        self._sockets.discard(sock)

    def _answer(self, parts):
        with self._lock:
            request = Received(*parts, number=len(self.requests))
            self.requests.append(request)
            self._in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self._in_flight)
        try:
            response = self.respond(request)
            if isinstance(response, str):
                model = request.json.get("model", "stand-in") if request.body else "stand-in"
                response = Response(completion(response, model=model))
            if response.delay_s:
                self._closing.wait(response.delay_s)
            return response
        finally:
            with self._lock:
                self._in_flight -= 1


class _Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024


def _read_request(stream):
    """The method, path, headers and body, or None once the client has gone."""
    start = stream.readline().decode("latin-1").split()
    headers = {}
    while line := stream.readline().strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name.lower()] = value.strip()
    length = int(headers.get("content-length") or 0)
    body = stream.read(length)
    whole = len(start) == 3 and len(body) == length
    return (start[0], start[1], headers, body) if whole else None


def _encode(response):
    body = response.body
    if not isinstance(body, bytes):
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
    headers = {"content-type": "application/json", "content-length": len(body)}
    headers |= {name.lower(): value for name, value in response.headers.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {response.status} Stand-in\r\n{lines}\r\n".encode() + body


def _stream(sock, response):
    headers = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | response.headers).items())
    sock.sendall(f"HTTP/1.1 {response.status} Stand-in\r\n{lines}\r\n".encode())
    for chunk in map(str.encode, response.chunks):
        time.sleep(response.pause_s)
        sock.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))
    if not response.drop:
        sock.sendall(b"0\r\n\r\n")
