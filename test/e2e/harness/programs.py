"""Cardroom's own programs, run as a user runs them."""

import base64
import http.client
import json
import socket
import ssl
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .api import Json
from .processes import Processes, built, tool
from .waiting import TIMEOUT


def as_list(objects: Iterable[Json]) -> str:
    """What `kubectl get -o json` prints for the objects."""
    return json.dumps({"apiVersion": "v1", "items": list(objects), "kind": "List"}, indent=1)


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    def json(self) -> Any:
        assert self.code == 0, self.err
        return json.loads(self.out)

    def text(self) -> str:
        """The output of a run that went well, with each run of spaces and line ends as one space."""
        assert (self.code, self.err) == (0, "")
        return " ".join(self.out.split())


def ctl(*arguments: str | Path, stdin: str | bytes = b"") -> Ran:
    """Runs cardroomctl to its end."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    command = [built("cardroomctl"), *arguments]
    done = subprocess.run(command, input=data, capture_output=True, timeout=TIMEOUT)
    return Ran(done.returncode, done.stdout.decode(), done.stderr.decode())


def ctl_on(bodies: Iterable[Json], *arguments: str | Path) -> Ran:
    """Runs cardroomctl on a snapshot of these objects."""
    return ctl(*arguments, "--snapshot", "-", stdin=as_list(bodies))


def by_pod(ran: Ran) -> dict[str, Json]:
    """The decisions that `plan -o json` printed, in their order."""
    return {decision["pod"]: decision for decision in ran.json()["decisions"]}


def plan(*bodies: Json, arguments: Iterable[str | Path] = ()) -> dict[str, Json]:
    """The decisions for a snapshot of these objects, which must give no warning."""
    ran = ctl("plan", "--snapshot", "-", "-o", "json", *arguments, stdin=as_list(bodies))
    assert ran.err == ""
    return by_pod(ran)


def victims_of(decision: Json) -> list[str]:
    return [victim.removeprefix("default/") for victim in decision["victims"]]


class CallFailed(Exception):
    """A gRPC call ended with an error status."""


class Server:
    """cardroom-server on a loopback port that stays its own across restarts. It listens when constructed.

    For one that serves TLS, set `call_flags` to grpcurl's flags for that.
    """

    def __init__(self, processes: Processes, *arguments: str | Path) -> None:
        self.call_flags = ["-plaintext"]
        self._port = processes.port()
        self.address = self._port.address
        command = [built("cardroom-server"), "--listen", self.address, *arguments]
        self.process = processes.start("cardroom-server", command)
        self.wait_until_listening()

    def wait_until_listening(self) -> None:
        def listens() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self._port.number)) == 0

        self.process.wait_until("listening", listens)

    def call(self, method: str, request: Json) -> Json:
        """`method` is, for example, "Scheduler/Filter". The reply has every field, named as in the proto."""
        flags = [*self.call_flags, "-emit-defaults", "-d", "@"]
        command = [tool("grpcurl"), *flags, self.address, f"cardroom.v1.{method}"]
        text = json.dumps(request)
        done = subprocess.run(command, input=text, capture_output=True, text=True, timeout=TIMEOUT)
        if done.returncode:
            raise CallFailed(done.stderr)
        return dict(json.loads(done.stdout))

    def apply(self, *objects: Json) -> None:
        assert self.call("Cluster/ApplyObjects", {"text": as_list(objects)})["warnings"] == []

    def delete(self, *objects: Json) -> None:
        self.call("Cluster/DeleteObjects", {"text": as_list(objects)})

    def reservations(self) -> list[Json]:
        return list(self.call("Cluster/ListReservations", {})["reservations"])


def password_flag(folder: Path, password: str) -> str:
    (folder / "password").write_text(password)
    return f"--password-file={folder / 'password'}"


def basic_authentication(password: str, user: str = "cardroom") -> dict[str, str]:
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


class Shim:
    """cardroom-shim in front of the server at `server`. It listens when constructed.

    For one that serves HTTPS, `tls` is what requests are made with.
    """

    def __init__(
        self,
        processes: Processes,
        server: str,
        *arguments: str,
        listen: str = "127.0.0.1:0",
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.tls = tls
        command = [built("cardroom-shim"), "--server", server, "--listen", listen, *arguments]
        self.process = processes.start("cardroom-shim", command)
        self.port = int(self.process.wait_for_output(r"listening on 127\.0\.0\.1:(\d+)\n")[1])
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=TIMEOUT, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> tuple[int, str]:
        """On a connection of its own."""
        connection = self.connect()
        try:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def post(self, path: str, body: object) -> Any:
        """Sends JSON, and returns the JSON of a reply with status 200."""
        status, text = self.request("POST", path, json.dumps(body).encode())
        assert status == 200, text
        return json.loads(text)

    def wait_until_ready(self) -> None:
        self.process.wait_until("being ready", lambda: self.request("GET", "/readyz")[0] == 200)
