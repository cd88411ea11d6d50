"""A small HTTP server that shows a request exactly as it was sent."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlsplit

Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    method: str
    # The path and query, still encoded.
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def form(self) -> dict[str, str]:
        """Empty unless the body is declared as a form."""
        is_form = self.headers.get_content_type() == "application/x-www-form-urlencoded"
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True)) if is_form else {}

    @property
    def json(self) -> Json:
        return dict(json.loads(self.body))

    def authorization(self, scheme: str) -> str:
        """What follows `scheme` in the Authorization header, or nothing."""
        given, _, value = self.headers.get("Authorization", "").partition(" ")
        return value if given == scheme else ""

    @property
    def client(self) -> tuple[str | None, str | None]:
        """An OAuth client's id and secret, from HTTP Basic or else the form."""
        if basic := self.authorization("Basic"):
            name, _, secret = base64.b64decode(basic).decode().partition(":")
            return unquote_plus(name), unquote_plus(secret)
        return self.form.get("client_id"), self.form.get("client_secret")


@dataclass(frozen=True)
class Reply:
    status: int
    body: Json | str | bytes = ""
    headers: Mapping[str, str] = field(default_factory=dict)


class RefusedError(Exception):
    """Ends the handling of a request with `reply`."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply)
        self.reply = reply


class HangUpError(Exception):
    """Closes the connection with no reply."""


@contextmanager
def serving(url: str, handle: Callable[[Request], Reply]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def answer(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                reply = handle(Request(self.command, self.path, self.headers, body))
            except RefusedError as refusal:
                reply = refusal.reply
            except HangUpError:
                self.close_connection = True
                return
            is_json = isinstance(reply.body, dict)
            text = json.dumps(reply.body) if isinstance(reply.body, dict) else reply.body
            content = text.encode() if isinstance(text, str) else text
            headers = {"Content-Type": "application/json"} if is_json else {}
            self.send_response(reply.status)
            for name, value in {**headers, **reply.headers}.items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = do_DELETE = answer  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", urlsplit(url).port or 0), Handler) as server:
        Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
