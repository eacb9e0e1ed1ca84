"""The page and its questions over HTTP, for browsers on this machine alone."""

import json
import re
import select
import socket
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from slsforge.core.errors import PartError
from slsforge.teach.playground import api

LARGEST_REQUEST = 64_000
# Any port, so that an SSH tunnel works. A name that merely resolves to this machine does not.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Playground(ThreadingHTTPServer):
    """A server on 127.0.0.1. Port 0 takes any free one."""

    request_queue_size = 64

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        page = files(__package__) / "page"
        self.files = {f"/{file.name}": file for file in page.iterdir()}
        self.files["/"] = page / "index.html"
        self._urgent, self._changed = 0, threading.Condition()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    @contextmanager
    def urgently(self) -> Iterator[None]:
        """Hold up all who `give_way`: threads share one interpreter, and a redraw goes first."""
        with self._changed:
            self._urgent += 1
        try:
            yield
        finally:
            with self._changed:
                self._urgent -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._urgent)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        self.status, self.message = status, message


class _Handler(BaseHTTPRequestHandler):
    server: Playground
    timeout = 60
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        try:
            self._check_sender()
            if (file := self.server.files.get(self.path.partition("?")[0])) is None:
                raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such page.")
            self._send(HTTPStatus.OK, _TYPES[file.name.rpartition(".")[2]], file.read_bytes())
        except _Refusal as refusal:
            self._send(refusal.status, "text/plain", refusal.message.encode())

    def do_POST(self) -> None:
        try:
            status, answer = HTTPStatus.OK, self._answer()
        except _Refusal as refusal:
            status, answer = refusal.status, api.encoded({"error": refusal.message})
        self._send(status, "application/json", answer)

    def _answer(self) -> bytes:
        self._check_sender()
        asked, name = self._body(), self.path.removeprefix("/api/")
        if name not in api.QUESTIONS:
            raise _Refusal(HTTPStatus.NOT_FOUND, "There is no such question.")
        can_wait = name in api.CAN_WAIT

        def pause() -> None:
            if can_wait:
                self.server.give_way()
            readable, _, _ = select.select([self.connection], [], [], 0)
            if readable and not self.connection.recv(1, socket.MSG_PEEK):
                raise ConnectionAbortedError("The page no longer wants the answer.")

        try:
            with nullcontext() if can_wait else self.server.urgently():
                return api.encoded(api.QUESTIONS[name](asked, pause))
        except ConnectionError:
            raise
        except (ValueError, PartError) as error:
            raise _Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, str(error)) from None
        except Exception as error:
            traceback.print_exc()
            message = f"{type(error).__name__}: {error}. The terminal has the traceback."
            raise _Refusal(HTTPStatus.INTERNAL_SERVER_ERROR, message) from None

    def _check_sender(self) -> None:
        """Refuse the pages of other sites, which a browser on this machine may have open."""
        host = self.headers.get("Host", "").lower()
        own = f"http://{host}"
        if not _LOOPBACK.fullmatch(host) or self.headers.get("Origin", own) != own:
            raise _Refusal(HTTPStatus.FORBIDDEN, f"Open the playground at {self.server.url}")

    def _body(self) -> dict[str, Any]:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch(r"\d{1,12}", length) or int(length) > LARGEST_REQUEST:
            message = f"A request states its length, of {LARGEST_REQUEST:,} bytes at most."
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        body = self.rfile.read(int(length))
        if self.headers.get_content_type() != "application/json":
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send application/json.")
        with suppress(ValueError, RecursionError):
            if isinstance(asked := json.loads(body), dict):
                return asked
        raise _Refusal(HTTPStatus.BAD_REQUEST, "A request is one JSON object.")

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        sizes = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | sizes).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each frame would bury the address."""
