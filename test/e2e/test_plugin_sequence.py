"""The plugin's calls in docs/api.md, over gRPC alone, from a stand-in for a plugin that binds by itself."""

import json

import pytest

from harness import koordinator
from harness.api import PODS, Json
from harness.control_plane import ControlPlane
from harness.dialects import KOORDINATOR
from harness.gangs import group
from harness.koordinator import minors_of
from harness.kubelet import Kubelet
from harness.objects import custom_resource_definition
from harness.processes import Processes
from harness.stack import Stack
from harness.waiting import wait_for

K = KOORDINATOR
NODES = {"names": ["n1", "n2"]}


class Plugin:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack

    def _ask(self, method: str, name: str, **fields: object) -> Json:
        pod = {"json": json.dumps(self._stack.api.get(PODS, name))}
        return self._stack.server.call(f"Scheduler/{method}", {"pod": pod, **fields})

    def filter(self, name: str) -> list[str]:
        return list(self._ask("Filter", name, candidates=NODES)["fitting_nodes"])

    def score(self, name: str, nodes: list[str]) -> str:
        return str(self._ask("Score", name, candidates={"names": nodes})["nodes"][0]["node"])

    def post_filter(self, name: str, passing: tuple[str, ...] = ("n1", "n2")) -> Json:
        """`passing` are the nodes that the other plugins pass."""
        offer = {"nodes": [{"name": node} for node in passing]}
        return dict(self._ask("Reserve", name, allow_preemption=True, preempt_offer=offer)["decision"])

    def reserve(self, name: str, **nodes: object) -> Json | None:
        """The pod's placement, if it may be bound now."""
        reply = self._ask("Reserve", name, **nodes)
        own = (p for p in reply["decision"]["placements"] if p["pod"]["name"] == f"default/{name}")
        return next(own) if reply["passed_node"] else None

    def unreserve(self, name: str) -> list[str]:
        uid = self._stack.api.get(PODS, name)["metadata"]["uid"]
        return [
            pod["name"] for pod in self._stack.server.call("Scheduler/Release", {"uid": uid})["released_pods"]
        ]

    def bind(self, name: str, placement: Json) -> None:
        """PreBind and Bind in one write."""
        metadata = {"name": name, "uid": placement["pod"]["uid"], "annotations": placement["annotations"]}
        binding = {"metadata": metadata, "target": {"kind": "Node", "name": placement["node"]}}
        self._stack.api.call("POST", PODS.path("default", name, "binding"), binding)


@pytest.fixture
def stack(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> Stack:
    cluster.add(*koordinator.definitions())
    stack = Stack(processes, cluster, kubelet)
    stack.start_server()
    stack.shim.process.kill()
    stack.given(*K.node("n1", 1), *K.node("n2", 1), K.running("a", 8000, 10))
    return stack


def test_pod(stack: Stack) -> None:
    plugin = Plugin(stack)
    stack.given(K.pending("small", 8000, 200), K.pending("large", 16000, 20), K.pending("urgent", 8000, 15))
    assert plugin.score("small", plugin.filter("small")) == "n1"
    placement = plugin.reserve("small", only_nodes={"names": ["n1"]})
    assert placement and placement == plugin.reserve("small", only_nodes={"names": ["n1"]})
    assert plugin.filter("urgent") == ["n2"]
    assert plugin.unreserve("small") == ["default/small"]
    assert plugin.unreserve("small") == []
    assert plugin.filter("urgent") == ["n1", "n2"]

    for name, node in (("small", "n1"), ("large", "n2")):
        placement = plugin.reserve(name, only_nodes={"names": [node]})
        assert placement
        plugin.bind(name, placement)
        assert minors_of(stack.api.wait_until_running(name)) == [0]

    assert plugin.filter("urgent") == []
    assert [victim["pod"]["name"] for victim in plugin.post_filter("urgent")["victims"]] == ["default/a"]
    assert wait_for("room", lambda: plugin.filter("urgent")) == ["n1"]
    plugin.bind(
        "urgent", wait_for("the hold", lambda: plugin.reserve("urgent", only_nodes={"names": ["n1"]}))
    )
    stack.node_of("urgent")
    assert stack.running() == ["large", "small", "urgent"]
    wait_for("the holds to end", lambda: not stack.server.reservations())


def test_nobody_is_evicted_where_an_inline_disk_would_refuse_the_pod(stack: Stack) -> None:
    """The cheaper victim is on n1, and the disk on n2."""
    plugin = Plugin(stack)
    pod = K.pending("p", 16000, 100)
    disk = {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0}
    pod["spec"]["volumes"] = [{"name": "data", "iscsi": disk}]
    stack.given(K.running("b", 16000, 20, node="n2"), pod)
    blind = stack.server.call("Scheduler/Reserve", {"pod": {"name": "p"}, "allow_preemption": True})
    assert blind["decision"]["victims"] == [] and "preempt_offer" in blind["decision"]["reason"]
    assert [victim["pod"]["name"] for victim in plugin.post_filter("p", ("n2",))["victims"]] == ["default/b"]
    plugin.bind("p", wait_for("the hold", lambda: plugin.reserve("p", only_nodes={"names": ["n2"]})))
    stack.node_of("p")
    assert stack.running() == ["a", "p"]


def test_nobody_is_evicted_for_a_gang_beyond_its_elastic_quota(stack: Stack) -> None:
    pods = [K.pending(name, 16000, 100) for name in "pq"]
    koordinator.annotated_gang("g", 2, pods)
    for pod in pods:
        pod["metadata"]["labels"][koordinator.QUOTA] = "team"
        pod["spec"]["schedulerName"] = "koord-scheduler"
    api = "scheduling.sigs.k8s.io/v1alpha1"
    stack.cluster.add(custom_resource_definition("scheduling.sigs.k8s.io", "ElasticQuota", "v1alpha1"))
    stack.given(group(api, "team", "ElasticQuota", max={koordinator.MEMORY: "16000Mi"}), *pods)
    reply = stack.server.call("Scheduler/Reserve", {"pod": {"name": "p"}, "allow_preemption": True})
    assert "ElasticQuota team is at its limit of koordinator.sh/gpu-memory" in reply["decision"]["reason"]
    assert stack.server.reservations() == []


def test_room_of_a_dropped_plan_does_not_go_to_whoever_asks_first(stack: Stack) -> None:
    plugin, on_n1 = Plugin(stack), {"names": ["n1"]}
    stack.given(K.running("b", 16000, 500, node="n2"), K.pending("p", 16000, 100), K.pending("low", 16000, 5))
    plugin.post_filter("p")
    wait_for("the room", lambda: plugin.reserve("p", only_nodes=on_n1))
    plugin.unreserve("p")
    assert plugin.reserve("low", only_nodes=on_n1) is None
    assert plugin.reserve("p", only_nodes=on_n1)


def test_gang(stack: Stack, kubelet: Kubelet) -> None:
    plugin = Plugin(stack)
    kubelet.termination_delay = None
    pods = [K.pending(name, 16000, 100) for name in "pq"]
    koordinator.annotated_gang("g", 2, pods)
    stack.given(*pods)
    assert plugin.reserve("p") is None
    assert stack.server.reservations() == []
    (own,) = plugin.post_filter("p")["placements"]
    assert {own["node"], stack.wait_until_nominated("q")} == {"n1", "n2"}
    stack.wait_until_terminating("a")
    assert [plugin.reserve(name) for name in "pq"] == [None, None]
    kubelet.end("a")

    wait_for("the gang's room", lambda: plugin.reserve("p"))
    assert plugin.unreserve("q") == ["default/p", "default/q"]
    placements = {name: wait_for("the gang's room", lambda: plugin.reserve(name)) for name in "pq"}
    for name, placement in placements.items():
        plugin.bind(name, placement)
    assert sorted(stack.node_of(name) for name in "pq") == ["n1", "n2"]
    wait_for("the holds to end", lambda: not stack.server.reservations())
