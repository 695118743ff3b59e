"""The nodes that pass for each pending pod, by kube-scheduler's filters and by Cardroom's Filter.

Each program is started once the cluster is complete, so neither can judge a pod by half of the objects.
Nothing gets bound, so one pod's answer does not depend on another's.
"""

import contextlib
import functools
import json
import subprocess
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, message_factory

from . import objects
from .api import NAMESPACES, PODS, Api, Json, Kind
from .control_plane import ControlPlane
from .processes import ROOT, Processes, tool
from .programs import Server
from .scheduler import start_scheduler
from .waiting import TIMEOUT, wait_for

_NO_PREEMPTION = {
    "schedulerName": "default-scheduler",
    "plugins": {"postFilter": {"disabled": [{"name": "*"}]}},
}


@dataclass(frozen=True)
class Verdict:
    passed: frozenset[str]
    why_not: str  # What the program says about the other nodes.

    def __str__(self) -> str:
        return f"{sorted(self.passed)}; {self.why_not}"


def key_of(body: Json) -> str:
    return f"{body['metadata']['namespace']}/{body['metadata']['name']}"


def store(cluster: ControlPlane, bodies: Sequence[Json]) -> list[Json]:
    """Creates the objects in their order, and returns them as the API server has them.

    An owner without a UID gets that of the pod of its name. An object with a `deletionTimestamp` is deleted,
    and stays: no kubelet ends a pod, and no controller removes a finalizer. A namespace that exists is kept.
    """
    uids: dict[str, str] = {}
    for body in bodies:
        metadata = body["metadata"]
        if body["kind"] == "Namespace" and cluster.api.find(NAMESPACES, metadata["name"]):
            continue
        for owner in metadata.get("ownerReferences", []):
            owner["uid"] = owner.get("uid") or uids[owner["name"]]
        (created,) = cluster.add(body)
        if body["kind"] == "Pod":
            uids[metadata["name"]] = created["metadata"]["uid"]
        if "deletionTimestamp" in metadata:
            cluster.api.delete(Kind.of(body), metadata["name"], metadata.get("namespace", ""), grace=86400)
    kinds = {body["kind"]: Kind.of(body) for body in bodies}
    return [
        {"apiVersion": kind.api_version, "kind": name, **item}
        for name, kind in kinds.items()
        for item in list_once_cached(cluster.api, kind)
    ]


def list_once_cached(api: Api, kind: Kind) -> list[Json]:
    """An informer's first list comes from the API server's cache, which may lag."""
    items = api.list(kind)

    def versions(listed: list[Json]) -> set[str]:
        return {item["metadata"]["resourceVersion"] for item in listed}

    wait_for(
        f"the cache of {kind.plural}",
        lambda: versions(api.list(kind, resourceVersion="0")) == versions(items),
    )
    for item in items:
        item["metadata"].pop("managedFields", None)
    return items


@contextlib.contextmanager
def _refusing_extender(offered: dict[str, frozenset[str]]) -> Iterator[str]:
    """Yields its URL. It notes which nodes it is offered for each pod, and passes none."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            offered[key_of(request["Pod"])] = frozenset(request["NodeNames"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": []}')

        def log_message(self, format: str, *args: object) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def by_scheduler(processes: Processes, cluster: ControlPlane) -> dict[str, Verdict]:
    """For every pending pod, by "namespace/name". If no node passes, the extender is not called."""

    def refusals() -> dict[str, str] | None:
        pending = cluster.api.list(PODS, fieldSelector="spec.nodeName=")
        found = {
            key_of(pod): c["message"] for pod in pending if (c := objects.condition(pod, "PodScheduled"))
        }
        return found if len(found) == len(pending) else None

    offered: dict[str, frozenset[str]] = {}
    with _refusing_extender(offered) as url:
        extender = {"urlPrefix": url, "filterVerb": "filter", "nodeCacheCapable": True, "httpTimeout": "60s"}
        scheduler = start_scheduler(processes, cluster, [extender], profiles=[_NO_PREEMPTION])
        messages = scheduler.wait_until("trying every pod", refusals)
        scheduler.stop()
    return {pod: Verdict(offered.get(pod, frozenset()), message) for pod, message in messages.items()}


@functools.cache
def message_types() -> dict[str, Any]:
    command = [tool("protoc"), "--include_imports", "--descriptor_set_out=/dev/stdout"]
    compiled = subprocess.check_output([*command, "cardroom/v1/scheduler.proto"], cwd=ROOT / "proto")
    return dict(message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(compiled).file))


def by_cardroom(processes: Processes, cluster: ControlPlane, pods: Sequence[str]) -> dict[str, Verdict]:
    """Asks a server that watches the cluster, over one channel: a grpcurl for each pod would be slow."""
    request, response = (message_types()[f"cardroom.v1.Filter{name}"] for name in ("Request", "Response"))
    server = Server(processes, "--kubeconfig", cluster.kubeconfig, "--dry-run")
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary(
            "/cardroom.v1.Scheduler/Filter", request.SerializeToString, response.FromString
        )

        def ask(pod: str) -> Verdict | None:
            try:
                reply = call(request(pod={"name": pod}), timeout=TIMEOUT)
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.UNAVAILABLE:
                    return None
                raise
            groups = (f"{' '.join(group.nodes)}: {group.reason}" for group in reply.refused)
            return Verdict(frozenset(reply.fitting_nodes), "; ".join(groups))

        verdicts = {pod: server.process.wait_until("reading the cluster", lambda: ask(pod)) for pod in pods}
    server.process.kill()
    return verdicts
