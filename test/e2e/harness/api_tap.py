"""Stands between a client and the API server, to record, delay or fail single requests."""

import contextlib
import http.client
import json
import random
import re
import socket
import ssl
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api import CONNECTION_ERRORS, Json
from .control_plane import ControlPlane
from .waiting import wait_for

_JSON = "application/json"


@dataclass
class Rule:
    """Applies until `lift`."""

    pattern: str
    code: int = 0  # The reply in place of the API server's. With 0 the request waits instead.
    takes_effect: bool = False  # It reaches the API server although it is answered with `code`.
    hangs_up: bool = False  # The client is cut off at once, and yet the request waits and goes on.
    chance: float = 1  # That it applies to a request that matches.
    hits: int = 0
    lifted: threading.Event = field(default_factory=threading.Event)

    def lift(self) -> None:
        self.lifted.set()

    def wait_until_hit(self, times: int = 1) -> None:
        wait_for(f"{times} of {self.pattern!r}", lambda: self.hits >= times, describe=lambda: self.hits)


class ApiTap:
    """Speaks plain HTTP at `url`, and passes requests on with `token`, to `port` if given.

    Patterns are searched for in "METHOD path body". Each event of a watch is "EVENT path body".
    """

    def __init__(self, cluster: ControlPlane, token: str, port: int = 0, seed: int = 0) -> None:
        self.writes: list[str] = []
        self._answered: list[str] = []
        self._rules: list[Rule] = []
        self._port = port or cluster.port
        self._dice = random.Random(seed)
        self._token = token
        self._tls = ssl.create_default_context(cafile=cluster.ca)
        self._upstreams: list[http.client.HTTPSConnection] = []
        self._listener = ThreadingHTTPServer(("127.0.0.1", 0), self._handler(), bind_and_activate=False)
        self._listener.request_queue_size = 128
        self._listener.server_bind()
        self._listener.server_activate()
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()

    def delay(self, pattern: str, chance: float = 1, *, hangs_up: bool = False) -> Rule:
        self._rules.append(Rule(pattern, hangs_up=hangs_up, chance=chance))
        return self._rules[-1]

    def fail(self, pattern: str, code: int, *, takes_effect: bool = False, chance: float = 1) -> Rule:
        self._rules.append(Rule(pattern, code, takes_effect, chance=chance))
        return self._rules[-1]

    def written(self, pattern: str, *, answered: bool = False) -> list[str]:
        """The requests so far, other than GETs, that match; also those that were delayed or failed."""
        return [line for line in (self._answered if answered else self.writes) if re.search(pattern, line)]

    def wait_until_answered(self) -> None:
        """Until the API server has dealt with every write so far."""
        wait_for("writes to be answered", lambda: len(self._answered) == len(self.writes))

    def close(self) -> None:
        """Requests that are still delayed never arrive."""
        self._listener.shutdown()
        self._listener.server_close()
        self._token = ""
        for rule in self._rules:
            rule.lift()
        for upstream in self._upstreams:
            with contextlib.suppress(OSError, TypeError):
                socket.socket.shutdown(upstream.sock, socket.SHUT_RDWR)

    def _apply_rules(self, client: BaseHTTPRequestHandler, line: str) -> Rule | None:
        """Waits out the delays, and returns the failure that is due."""
        for rule in list(self._rules):  # One that is added meanwhile is for later requests.
            if (
                not rule.lifted.is_set()
                and re.search(rule.pattern, line)
                and self._dice.random() < rule.chance
            ):
                rule.hits += 1
                if rule.code:
                    return rule
                if rule.hangs_up:
                    client.connection.shutdown(socket.SHUT_RDWR)
                rule.lifted.wait()
        return None

    def _serve(self, client: BaseHTTPRequestHandler, upstream: http.client.HTTPSConnection) -> None:
        body = client.rfile.read(int(client.headers.get("Content-Length", 0)))
        line = f"{client.command} {client.path} {body.decode(errors='replace')}"
        if client.command == "GET":
            return self._relay(client, upstream, line, body)
        self.writes.append(line)
        try:
            self._relay(client, upstream, line, body)
        finally:
            self._answered.append(line)

    def _relay(
        self, client: BaseHTTPRequestHandler, upstream: http.client.HTTPSConnection, line: str, body: bytes
    ) -> None:
        failure = self._apply_rules(client, line)
        if failure and not failure.takes_effect:
            return _refuse(client, failure.code)
        headers = {name: client.headers[name] for name in ("Content-Type", "Accept") if client.headers[name]}
        headers["Authorization"] = f"Bearer {self._token}"
        upstream.request(client.command, client.path, body or None, headers)
        reply = upstream.getresponse()
        if reply.status == 200 and re.search("[?&]watch=", client.path):
            return self._stream(client, reply)
        text, media = reply.read(), reply.headers.get("Content-Type", _JSON)
        return _refuse(client, failure.code) if failure else _answer(client, reply.status, text, media)

    def _stream(self, client: BaseHTTPRequestHandler, reply: http.client.HTTPResponse) -> None:
        client.send_response(200)
        client.send_header("Transfer-Encoding", "chunked")
        client.end_headers()
        while event := reply.readline():
            self._apply_rules(client, f"EVENT {client.path} {event.decode()}")
            client.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        client.wfile.write(b"0\r\n\r\n")

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        tap = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self) -> None:
                self.upstream = http.client.HTTPSConnection("127.0.0.1", tap._port, context=tap._tls)
                tap._upstreams.append(self.upstream)
                with contextlib.closing(self.upstream), contextlib.suppress(*CONNECTION_ERRORS):
                    super().handle()

            def do_GET(self) -> None:
                tap._serve(self, self.upstream)

            do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

            def log_message(self, format: str, *args: object) -> None:
                pass

        return Handler


def _answer(client: BaseHTTPRequestHandler, code: int, body: bytes, media: str = _JSON) -> None:
    client.send_response(code)
    client.send_header("Content-Type", media)
    client.send_header("Content-Length", str(len(body)))
    client.end_headers()
    client.wfile.write(body)


def _refuse(client: BaseHTTPRequestHandler, code: int) -> None:
    status: Json = {"kind": "Status", "status": "Failure", "code": code, "message": "failed by the test"}
    _answer(client, code, json.dumps(status).encode())
