"""A small Kubernetes API client on the standard library."""

import contextlib
import http.client
import json
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from .waiting import LONGEST_RUN, TIMEOUT, wait_for

Json = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    api_version: str
    plural: str
    namespaced: bool = True

    @staticmethod
    def of(body: Json) -> "Kind":
        """Works for kinds with a regular plural, if a namespaced object states its namespace."""
        name = body["kind"].lower()
        plural = (
            name[:-1] + "ies" if name.endswith("y") else name + "es" if name.endswith("s") else name + "s"
        )
        return Kind(body["apiVersion"], plural, "namespace" in body["metadata"])

    def path(self, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
        parts = ["apis" if "/" in self.api_version else "api", self.api_version]
        if self.namespaced and namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts += [self.plural, quote(name, safe=""), subresource]
        return "/" + "/".join(part for part in parts if part)


PODS = Kind("v1", "pods")
NODES = Kind("v1", "nodes", namespaced=False)
NAMESPACES = Kind("v1", "namespaces", namespaced=False)
EVENTS = Kind("v1", "events")
QUOTAS = Kind("v1", "resourcequotas")
CONFIG_MAPS = Kind("v1", "configmaps")
BUDGETS = Kind("policy/v1", "poddisruptionbudgets")
LEASES = Kind("coordination.k8s.io/v1", "leases")
PRIORITY_CLASSES = Kind("scheduling.k8s.io/v1", "priorityclasses", namespaced=False)
CRDS = Kind("apiextensions.k8s.io/v1", "customresourcedefinitions", namespaced=False)

# The API server is down or restarting.
CONNECTION_ERRORS = (OSError, http.client.HTTPException)


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"HTTP {code}: {message}")
        self.code = code


@contextlib.contextmanager
def ignoring(*codes: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.code not in codes:
            raise


class Watch:
    """Yields (type, object) until the server ends the watch or any thread calls `close`."""

    def __init__(self, connection: http.client.HTTPSConnection) -> None:
        self._connection = connection
        self._socket = connection.sock
        self._reply = connection.getresponse()
        if self._reply.status != 200:
            with contextlib.closing(connection):
                raise ApiError(self._reply.status, self._reply.read().decode())
        self._socket.settimeout(None)

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        with contextlib.closing(self._connection):
            while (line := self._reply.readline()).endswith(b"\n"):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def close(self) -> None:
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Api:
    """Thread-safe. A refusal raises ApiError. `namespace` is ignored for kinds that have none."""

    def __init__(self, port: int, ca: Path, token: str) -> None:
        self._port = port
        self._tls = ssl.create_default_context(cafile=ca)
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": "harness"}
        self._local = threading.local()

    def call(self, method: str, path: str, body: Json | None = None, media: str = "json") -> Json:
        kept: http.client.HTTPSConnection | None = vars(self._local).pop("connection", None)
        if kept:
            # It may be from before a restart of the server.
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                return self._exchange(kept, method, path, body, media)
        return self._exchange(self._connect(), method, path, body, media)

    def create(self, body: Json) -> Json:
        return self.call("POST", Kind.of(body).path(body["metadata"].get("namespace")), body)

    def get(self, kind: Kind, name: str, namespace: str = "default") -> Json:
        return self.call("GET", kind.path(namespace, name))

    def find(self, kind: Kind, name: str, namespace: str = "default") -> Json | None:
        with ignoring(404):
            return self.get(kind, name, namespace)
        return None

    def list(self, kind: Kind, namespace: str | None = None, **query: str) -> list[Json]:
        """In all namespaces by default. `query` is, for example, fieldSelector="spec.nodeName=n1"."""
        return list(self.call("GET", f"{kind.path(namespace)}?{urlencode(query)}")["items"] or [])

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Json,
        namespace: str = "default",
        subresource: str = "",
        strategic: bool = False,
    ) -> Json:
        media = "strategic-merge-patch+json" if strategic else "merge-patch+json"
        return self.call("PATCH", kind.path(namespace, name, subresource), patch, media)

    def delete(
        self, kind: Kind, name: str, namespace: str = "default", grace: int | None = None, uid: str = ""
    ) -> None:
        options = {"gracePeriodSeconds": grace, "preconditions": {"uid": uid or None}}
        self.call("DELETE", kind.path(namespace, name), options)

    def bind(self, pod: str, node: str, namespace: str = "default") -> None:
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        self.call("POST", PODS.path(namespace, pod, "binding"), binding)

    def watch(self, kind: Kind, resource_version: str = "") -> Watch:
        """Without a resource version, it starts with an ADDED for each object that exists."""
        connection = self._connect()
        query = urlencode(
            {"watch": "true", "resourceVersion": resource_version, "timeoutSeconds": LONGEST_RUN}
        )
        connection.request("GET", f"{kind.path()}?{query}", headers=self._headers)
        return Watch(connection)

    def wait_for(
        self,
        kind: Kind,
        name: str,
        what: str,
        holds: Callable[[Json], object],
        namespace: str = "default",
        timeout: float = TIMEOUT,
    ) -> Json:
        """Returns the object once it exists and `holds`. On timeout, shows it and its events."""

        def probe() -> Json | None:
            found = self.find(kind, name, namespace)
            return found if found and holds(found) else None

        return wait_for(
            f"{kind.plural}/{name} to be {what}", probe, timeout, lambda: self.describe(kind, name, namespace)
        )

    def wait_until_gone(self, kind: Kind, name: str, namespace: str = "default") -> None:
        wait_for(
            f"{kind.plural}/{name} to be gone",
            lambda: self.find(kind, name, namespace) is None,
            describe=lambda: self.describe(kind, name, namespace),
        )

    def wait_until_running(self, pod: str, namespace: str = "default") -> Json:
        return self.wait_for(PODS, pod, "running", lambda p: p["status"]["phase"] == "Running", namespace)

    def events(self, name: str, namespace: str | None = "default") -> Iterator[str]:
        """The events about objects of that name, each as "Reason: message"."""
        for event in self.list(EVENTS, namespace, fieldSelector=f"involvedObject.name={name}"):
            yield f"{event.get('reason')}: {event.get('message')}"

    def describe(self, kind: Kind, name: str, namespace: str = "default") -> str:
        found = self.find(kind, name, namespace)
        if found:
            found["metadata"].pop("managedFields", None)
        text = json.dumps(found, indent=1) if found else "no such object"
        return "\n".join([text, *self.events(name, namespace if kind.namespaced else None)])

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection("127.0.0.1", self._port, timeout=TIMEOUT, context=self._tls)

    def _exchange(
        self, connection: http.client.HTTPSConnection, method: str, path: str, body: Json | None, media: str
    ) -> Json:
        headers = {**self._headers, "Content-Type": f"application/{media}"}
        try:
            connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        except CONNECTION_ERRORS:
            connection.close()
            raise
        self._local.connection = connection
        parsed: Json = json.loads(text) if text.startswith("{") else {"message": text}
        if reply.status >= 300:
            raise ApiError(reply.status, f"{method} {path}: {parsed.get('message', text)}")
        return parsed
