"""Sets a situation up for each scheduler, in its own objects, and runs it with Cardroom or alone."""

import json
import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from unittest import mock

import yaml

from . import koord_scheduler, koordinator, objects, volcano, volcano_objects
from .api import PODS, Json
from .control_plane import ControlPlane
from .dialects import CARD_MIB, HAMI, KOORDINATOR, VOLCANO, Dialect
from .kubelet import Kubelet
from .live import refusal_of
from .processes import Processes, path_from
from .scheduler import start_scheduler
from .situations import RACK, ZONE, Node, Pod, Situation
from .stack import Stack
from .storage import NO_PROVISIONER, attach_limit, complete_bindings
from .vgpu_plugin import VgpuPlugin
from .waiting import TIMEOUT, wait_for


class Host(Stack, ABC):
    """`alone` is without Cardroom: on plain GPU counts, and with the scheduler's own preemption."""

    name: str
    dialect: Dialect

    def __init__(
        self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet, alone: bool = False
    ) -> None:
        self._install(cluster)
        super().__init__(processes, cluster, kubelet, self.name)
        kubelet.plugins.insert(0, VgpuPlugin())
        self._alone = alone
        self._cards_taken: Counter[str] = Counter()

    def begin(self, situation: Situation, config: Json | None = None) -> None:
        """The pending pods come last, once all programs have read the rest."""
        for node in situation.nodes:
            self.add_node(node)
        self.submit(*situation.storage, *(self._racks(situation.nodes) if situation.in_rack else []))
        for pod in situation.running:
            self.add_pods([pod])
        if not self._alone:
            self.start_server(
                config={"admission": {"schedulerName": self.name}} if config is None else config
            )
        self._start(situation)
        self.add_pods(situation.pending, situation.gang, situation.in_rack)

    def add_node(self, node: Node) -> None:
        if self._alone or not node.cards:
            bodies = [objects.plain_node(node.name, node.cards, cpu=node.cpu)]
        else:
            bodies = self.dialect.node(node.name, node.cards, node.cpu)
        bodies[0]["metadata"]["labels"] |= dict.fromkeys((ZONE, RACK), node.name[0])
        if node.tainted:
            bodies[0]["spec"]["taints"] = [{"key": "dedicated", "effect": "NoSchedule"}]
        self.submit(attach_limit(node.name, node.attach_limit), *bodies)

    def add_pods(self, pods: Sequence[Pod], gang: bool = False, in_rack: bool = False) -> None:
        """The pods of one owner."""
        if bodies := [self._body_of(pod) for pod in pods]:
            self.submit(*self._group(pods[0], bodies, gang, in_rack), *bodies)

    def wait_until_started(self, pods: Sequence[Pod], timeout: float = TIMEOUT) -> None:
        def started() -> bool:
            complete_bindings(self.api)
            return {pod.name for pod in pods} <= {*self.running()}

        wait_for("the pending pods to start", started, timeout, self.summary)

    def summary(self) -> dict[str, str]:
        """Each pod's node, or why it has none."""
        return {
            pod["metadata"]["name"]: pod["spec"].get("nodeName") or refusal_of(pod)
            for pod in self.api.list(PODS)
        }

    def reasons(self) -> str:
        """Where the server's reasons for refusing are shown."""
        return " ".join(self.summary().values())

    def _body_of(self, pod: Pod) -> Json:
        shares = pod.gpu and not self._alone
        main = self.dialect.container("main", CARD_MIB) if shares else objects.container(gpus=int(pod.gpu))
        main["resources"]["limits"]["cpu"] = pod.cpu
        main["env"] = [{"name": name, "value": value} for name, value in pod.env.items()]
        labels = {"app": pod.app, **pod.labels}
        spec: Json = {"containers": [main], **pod.spec}
        body = objects.pod(pod.name, priority=pod.priority, labels=labels, spec=spec)
        if pod.node:
            objects.running(body, pod.node, age_seconds=300)
        if pod.node and shares:
            self.dialect.record(body, pod.node, self._cards_taken[pod.node], CARD_MIB)
            self._cards_taken[pod.node] += 1
        return body

    def _install(self, cluster: ControlPlane) -> None:
        """The scheduler's CRDs."""

    def _racks(self, nodes: Sequence[Node]) -> list[Json]:
        """The objects that tell the scheduler of the racks."""
        return []

    @abstractmethod
    def _group(self, first: Pod, bodies: Sequence[Json], gang: bool, in_rack: bool) -> list[Json]:
        """Marks the pods of one owner, and returns their group objects."""

    @abstractmethod
    def _start(self, situation: Situation) -> None:
        """Starts the scheduler."""


class KubeScheduler(Host):
    name = "cardroom"
    dialect = HAMI

    def _group(self, first: Pod, bodies: Sequence[Json], gang: bool, in_rack: bool) -> list[Json]:
        for metadata in (body["metadata"] for body in bodies if gang):
            metadata["labels"]["kueue.x-k8s.io/pod-group-name"] = first.app
            metadata["annotations"]["kueue.x-k8s.io/pod-group-total-count"] = str(len(bodies))
            if in_rack:
                metadata["annotations"]["kueue.x-k8s.io/podset-required-topology"] = RACK
        return []

    def _start(self, situation: Situation) -> None:
        profiles = [{"schedulerName": self.name}]
        if self._alone:
            start_scheduler(self._processes, self.cluster, profiles=profiles, podMaxBackoffSeconds=1)
        else:
            self.start_scheduler(profiles=profiles)


class KoordScheduler(Host):
    """knows_racks  Coscheduling's awareNetworkTopology, without which no gang starts that asks for a rack"""

    name = koord_scheduler.NAME
    dialect = KOORDINATOR
    knows_racks = True

    def _install(self, cluster: ControlPlane) -> None:
        koord_scheduler.install(cluster)

    def _racks(self, nodes: Sequence[Node]) -> list[Json]:
        layers = [
            {"topologyLayer": "RackLayer", "labelKey": [RACK]},
            {"topologyLayer": "NodeTopologyLayer", "parentTopologyLayer": "RackLayer"},
        ]
        return [
            {
                "apiVersion": f"{koordinator.GROUP}/v1alpha1",
                "kind": "ClusterNetworkTopology",
                "metadata": {"name": "default"},
                "spec": {"networkTopologySpec": layers},
            }
        ]

    def _group(self, first: Pod, bodies: Sequence[Json], gang: bool, in_rack: bool) -> list[Json]:
        rule = json.dumps({"gatherStrategy": [{"layer": "RackLayer", "strategy": "MustGather"}]})
        for body in bodies if in_rack else []:
            body["metadata"]["annotations"][f"{koordinator.GANG}/network-topology-spec"] = rule
        return koordinator.annotated_gang(first.app, len(bodies), bodies) if gang else []

    def _start(self, situation: Situation) -> None:
        coscheduling = {
            "enablePreemption": self._alone,
            "awareNetworkTopology": self.knows_racks,
        }
        shim = "" if self._alone else self.shim.url
        # Without it, Coscheduling refuses every gang that asks for a topology.
        flags = ["--enable-network-topology-manager"]
        koord_scheduler.start(self._processes, self.cluster, shim, coscheduling=coscheduling, flags=flags)


class Volcano(Host):
    """simulates  the preempt action's enableTopologyAwarePreemption, when alone"""

    name = "volcano"
    dialect = VOLCANO
    simulates = False

    def reasons(self) -> str:
        """Volcano puts on a pod only what it hears in its allocate action, which skips full nodes."""
        return self.server.process.output()

    def _install(self, cluster: ControlPlane) -> None:
        path_from(volcano.SCHEDULER)
        volcano.install_crds(cluster)

    def _racks(self, nodes: Sequence[Node]) -> list[Json]:
        racks: dict[str, list[Json]] = {}
        for node in nodes:
            member = {"type": "Node", "selector": {"exactMatch": {"name": node.name}}}
            racks.setdefault(node.name[0], []).append(member)
        return [
            {
                "apiVersion": "topology.volcano.sh/v1alpha1",
                "kind": "HyperNode",
                "metadata": {"name": f"rack-{rack}"},
                "spec": {"tier": 1, "members": members},
            }
            for rack, members in racks.items()
        ]

    def _group(self, first: Pod, bodies: Sequence[Json], gang: bool, in_rack: bool) -> list[Json]:
        """Volcano's controller gives the pods of an owner that declares no gang one group, of minimum 1."""
        group = volcano_objects.pod_group(first.name, len(bodies) if gang else 1, priority=first.priority)
        if in_rack:
            group["spec"]["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
        for body in bodies:
            body["metadata"]["annotations"][volcano_objects.GROUP_NAME] = first.name
        return [group]

    def _start(self, situation: Situation) -> None:
        config = yaml.safe_load(volcano.example_config("" if self._alone else f"127.0.0.1:{self.shim.port}"))
        plugins = config["tiers"][0]["plugins"]
        if self._alone:
            plugins[-1] = {"name": "nodeorder"}
            arguments = {"enableTopologyAwarePreemption": self.simulates}
            config["configurations"] = [{"name": "preempt", "arguments": arguments}]
        if situation.in_rack:
            plugins.insert(-1, {"name": "network-topology-aware"})
        # Otherwise it takes that name for a CSI driver's, and finds no node for an unbound local volume.
        flag = f"--ignored-provisioners={NO_PROVISIONER}"
        with mock.patch.dict(os.environ, BATCH_BIND_NUM="1000"):
            volcano.start_vc_scheduler(self._processes, self.cluster, yaml.safe_dump(config), flag)
