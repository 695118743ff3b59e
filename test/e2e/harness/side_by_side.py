"""HAMi's real scheduler and Cardroom on one API server, each with its webhook, for asking both the same.

No question changes what either counts. Only `settle` does, and then for both.
"""

import base64
import contextlib
import copy
import functools
import http.client
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import grpc

from . import hami_scheduler, objects, side_records
from .api import CONNECTION_ERRORS, PODS, ApiError, Json
from .certificates import Authority, Secret
from .control_plane import ControlPlane
from .device_plugins import Amounts
from .passed_nodes import message_types
from .processes import Processes
from .programs import Server, Shim
from .vendors import MIG_RECORD, NVIDIA, compact
from .waiting import TIMEOUT, wait_for

HAMI, CARDROOM = "hami", "cardroom"
NO_REQUEST = "it sees no request"
_WEBHOOK = "harness/webhook"  # A label that says whose webhook sees a pod.
_SCHEDULER = "cards"
# An ended pod in each namespace. HAMi's filter writes its record on the pod that the call names.
_SLATE = "slate"
# A node whose one card fills up by 1 MiB with each `catch_up`.
_GAUGE, _GAUGE_MIB = "gauge", 100000


@dataclass(frozen=True)
class Admitted:
    pod: Json | None  # As the API server would store it. None if it was refused.
    why_not: str = ""


@dataclass(frozen=True)
class Answer:
    record: dict[str, str] = field(default_factory=dict)  # The annotations. Empty if the pod does not fit.
    why_not: str = ""

    def __bool__(self) -> bool:
        return bool(self.record)


class SideBySide:
    """Add the nodes and quotas first, and for Cardroom any device config. `devices` is HAMi's."""

    def __init__(
        self, processes: Processes, cluster: ControlPlane, devices: Json, namespaces: Sequence[str]
    ) -> None:
        self._cluster, self._api = cluster, cluster.api
        self._marks = self._nudges = 0
        authority = Authority(processes.folder / "authority")
        self._tls = authority.context()
        serving = Secret(processes.folder / "serving", authority.server(), authority)
        for namespace in {*namespaces, "default"}:
            cluster.add(objects.pod(_SLATE, namespace=namespace) | {"status": {"phase": "Succeeded"}})
        gauge = NVIDIA.card(_GAUGE, 0, count=_GAUGE_MIB, devmem=_GAUGE_MIB)
        cluster.add(NVIDIA.node(_GAUGE, [gauge]))

        options = f"--cert_file={serving.certificate}", f"--key_file={serving.key}"
        enabled = "--enable-ascend", "--enable-iluvatar", f"--scheduler-name={_SCHEDULER}"
        self._hami = hami_scheduler.launch(processes, cluster, devices, *options, *enabled)
        config = processes.folder / "cardroom.json"
        config.write_text(json.dumps({"admission": {"schedulerName": _SCHEDULER}}))
        server = Server(processes, "--kubeconfig", cluster.kubeconfig, "--config", config)
        server.process.wait_for_output(r"(?m)info ready$")
        self._channel = grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])
        shim = Shim(processes, server.address, "--webhook", *serving.serving_flags(False), tls=self._tls)
        shim.wait_until_ready()

        self._hami.process.wait_for_output("listen on")
        self._recount()
        urls = {HAMI: f"https://127.0.0.1:{self._hami.port}/webhook", CARDROOM: f"{shim.url}/admission"}
        self._register_webhooks(urls, base64.b64encode(serving.ca.read_bytes()).decode())

    def close(self) -> None:
        self._channel.close()

    def admit(self, by: str, pod: Json) -> Admitted:
        """What the API server makes of the pod with that webhook. Nothing is stored."""
        pod = copy.deepcopy(pod)
        pod["metadata"]["labels"][_WEBHOOK] = by
        try:
            stored = self._api.call("POST", PODS.path(pod["metadata"]["namespace"]) + "?dryRun=All", pod)
        except ApiError as error:
            assert "failed calling webhook" not in str(error), error
            return Admitted(None, str(error))
        del stored["metadata"]["labels"][_WEBHOOK]
        return Admitted(pod | {"metadata": _written_by_owner(stored["metadata"]), "spec": stored["spec"]})

    def ask_hami(self, pod: Json, node: str) -> Answer:
        namespace = pod["metadata"]["namespace"]
        # Under another UID, the news of the slate's change cannot disturb what HAMi counts.
        asked = pod | {"metadata": pod["metadata"] | {"name": _SLATE, "uid": "asked"}}
        reply = self._filter(asked, [node])
        assert not reply.get("Error"), reply
        if not reply.get("NodeNames"):
            return Answer(why_not=str((reply.get("FailedNodes") or {}).get(node)))
        self._filter(asked, [])  # It takes back what the last call has set aside.
        record = objects.annotations_of(self._api.get(PODS, _SLATE, namespace))
        self._api.patch(PODS, _SLATE, {"metadata": {"annotations": None}}, namespace)
        return Answer(record, "" if record else NO_REQUEST)

    def ask_cardroom(self, pod: Json, node: str) -> Answer:
        """It has seen every earlier change to a pod once it knows this one."""
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self._api.create(pod)
        named = {"name": f"{namespace}/{name}"}
        ask = functools.partial(self._call, "Filter", pod=named, candidates={"names": [node]})
        filtered: Any = wait_for(f"Cardroom to know {name}", ask)
        record: dict[str, str] = {}
        if filtered.fitting_nodes:
            reply = self._call("Reserve", pod=named, only_nodes={"names": [node]})
            assert reply.reservation_id, f"{name} passes Filter, but: {reply}"
            record = dict(reply.decision.placements[0].annotations)
            self._call("Release", reservation_id=reply.reservation_id)
        self._api.delete(PODS, name, namespace, grace=0)
        return Answer(record, "; ".join(f"{group.cause}: {group.reason}" for group in filtered.refused))

    def settle(self, pod: Json, node: str, record: dict[str, str]) -> Json:
        """Adds a pod that runs with this record, as its plugin leaves it. Then call `catch_up`."""
        pod = copy.deepcopy(pod)
        pod["metadata"]["name"] += "-running"
        notes = pod["metadata"]["annotations"]
        notes |= {key: ";;" if key.endswith("-to-allocate") else text for key, text in record.items()}
        notes[objects.HAMI_BIND_PHASE] = "success"
        if MIG_RECORD in notes:
            notes[MIG_RECORD] = _created_once(pod)
        return self._cluster.add(objects.running(pod, node))[0]

    def catch_up(self) -> None:
        """Returns once HAMi has seen every change to a pod."""
        self._marks += 1
        self._cluster.add(NVIDIA.running(NVIDIA.pod(f"mark-{self._marks}", mib=1), _GAUGE))
        rest = NVIDIA.pod("rest", mib=_GAUGE_MIB - self._marks + 1)
        self._hami.process.wait_until("catching up", lambda: not self.ask_hami(rest, _GAUGE))

    def counted_by_hami(self) -> Amounts:
        """The containers, the memory and the MIG slices that its metrics show in use."""
        self.catch_up()
        counted: Counter[tuple[str, str]] = Counter()
        for metric, text, value in re.findall(r"(?m)^(hami_\w+)\{(.*)\} (\S+)$", self._recount()):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
            if labels.get("node") == _GAUGE:
                continue
            if metric == "hami_gpu_shared_count":
                counted[labels["device_uuid"], "count"] = int(value)
            elif metric == "hami_gpu_memory_allocated_bytes":
                counted[labels["device_uuid"], "devmem"] = int(float(value)) >> 20
            elif metric == "hami_node_gpu_mig_instance_info":
                start, size = int(labels["placement_start"]), int(labels["placement_size"])
                counted.update(side_records.slices(labels["device_uuid"], start, size))
        return dict(+counted)

    def _recount(self) -> str:
        """Returns HAMi's metrics once they are new. It reads all nodes every 15 s, and when one is added."""
        self._nudges += 1
        name = f"nudge-{self._nudges}"
        self._cluster.add(NVIDIA.node(name, 1))

        def metrics() -> str:
            connection = http.client.HTTPConnection("127.0.0.1", self._hami.metrics_port, timeout=TIMEOUT)
            with contextlib.suppress(*CONNECTION_ERRORS), contextlib.closing(connection):
                connection.request("GET", "/metrics")
                reply = connection.getresponse()
                text = reply.read().decode()
                assert reply.status == 200, text
                return text if f'node="{name}"' in text else ""
            return ""

        return self._hami.process.wait_until("reading the nodes", metrics)

    def _filter(self, pod: Json, nodes: list[str]) -> Json:
        port = self._hami.port
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=TIMEOUT, context=self._tls)
        with contextlib.closing(connection):
            connection.request("POST", "/filter", json.dumps({"Pod": pod, "NodeNames": nodes}))
            return dict(json.load(connection.getresponse()))

    def _call(self, method: str, **fields: object) -> Any:
        """None if the server does not know the pod."""
        request, reply = (message_types()[f"cardroom.v1.{method}{end}"] for end in ("Request", "Response"))
        call = self._channel.unary_unary(
            f"/cardroom.v1.Scheduler/{method}", request.SerializeToString, reply.FromString
        )
        try:
            return call(request(**fields), timeout=TIMEOUT)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            return None

    def _register_webhooks(self, urls: dict[str, str], ca_bundle: str) -> None:
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        hooks = [
            {
                "name": f"{by}.example.com",
                "clientConfig": {"url": url, "caBundle": ca_bundle},
                "objectSelector": {"matchLabels": {_WEBHOOK: by}},
                "rules": [rule],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
            }
            for by, url in urls.items()
        ]
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        self._api.create({**kind, "metadata": {"name": "side-by-side"}, "webhooks": hooks})

        def in_force() -> bool:
            pod = self.admit(CARDROOM, NVIDIA.pod("probe", mib=1)).pod
            return bool(pod and pod["spec"]["schedulerName"] == _SCHEDULER)

        wait_for("the webhooks to be in force", in_force)


def _created_once(pod: Json) -> str:
    """Only one entry of an instance gets its ids: with two, HAMi fails to serve any metrics."""
    entries, seen = side_records.instances_of(pod), []
    for entry in entries:
        if (instance := (entry["gpuUUID"], entry["placement"])) not in seen:
            entry |= side_records.ids_of(entry)
            seen.append(instance)
    return compact(entries)


def _written_by_owner(metadata: Json) -> Json:
    notes = {key: metadata.get(key, {}) for key in ("labels", "annotations")}
    return {"name": metadata["name"], "namespace": metadata["namespace"], **notes}
