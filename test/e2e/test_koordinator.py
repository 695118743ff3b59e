"""The Koordinator dialect: from snapshots, and live under kube-scheduler with CRDs of our own."""

import json
from collections.abc import Callable, Sequence

import pytest

from harness import koordinator, objects
from harness.api import PODS, Json
from harness.control_plane import ControlPlane
from harness.dialects import HAMI, KOORDINATOR, stored
from harness.koord_scheduler import example_config
from harness.koordinator import CORE, DEVICES, MEMORY, PERCENT, RATIO, RECORD, asking, minors_of
from harness.kubelet import Kubelet
from harness.objects import GPU, annotations_of
from harness.processes import ROOT, Processes
from harness.programs import by_pod, ctl, plan, victims_of
from harness.scheduler import start_scheduler
from harness.stack import Stack

K = KOORDINATOR
PARTITION_SPEC = f"{koordinator.GROUP}/gpu-partition-spec"
HONOR = {"node.koordinator.sh/gpu-partition-policy": "Honor"}


def whole(name: str, priority: int, node: str = "") -> Json:
    """A pod of one whole GPU, pending or started by the device plugin."""
    pod = stored(objects.pod(name, gpus=1), priority)
    return objects.running(pod, node) if node else pod


def minors(decision: Json) -> list[int]:
    return sorted(int(card.rsplit("-", 1)[1]) for card in decision["cards"])


def test_sample_cluster() -> None:
    sample = ROOT / "test" / "data" / "koordinator-cluster.yaml"
    ran = ctl("plan", "--snapshot", sample, "-o", "json", "--now", "2026-12-25T06:30:00Z")
    assert ran.err == ""
    assert {name: (one["dialect"], one["victims"]) for name, one in by_pod(ran).items()} == {
        "research/deadline-0": ("koordinator", ["research/finetune-0", "research/sweep-5"]),
        "research/legacy-9": ("plain", ["research/legacy-0"]),
        "serving/rerank-0": ("koordinator", ["notebooks/lab-1"]),
        "serving/speech-0": ("koordinator", ["notebooks/class-1", "research/etl-0"]),
        "notebooks/lab-9": ("", []),
    }


def test_ratios_and_bytes_do_not_overbook_a_card() -> None:
    """7Gi of 48Gi is recorded as a ratio of 14, which leaves 86 but only 85.4% of the memory."""
    node = [koordinator.node("n1", 1, card_mib=49152), koordinator.device("n1", 1, card_mib=49152)]
    for ratio, outcome in (("86", "UNSCHEDULABLE"), ("85", "PLACE")):
        decisions = plan(*node, stored(asking("a", {MEMORY: "7Gi"})), stored(asking("b", {RATIO: ratio})))
        assert [one["outcome"] for one in decisions.values()] == ["PLACE", outcome]


def test_unhealthy_card_is_not_handed_out() -> None:
    bodies = [
        koordinator.node("n1", 2),
        koordinator.device("n1", 2, unhealthy=[0]),
        whole("a", 0),
        whole("b", 0),
    ]
    assert [minors(one) for one in plan(*bodies).values()] == [[1], []]


def test_share_without_cores_fits_beside_one_with_all() -> None:
    pods = [stored(asking("a", {CORE: "100", RATIO: "50"})), stored(asking("b", {RATIO: "20"}))]
    pods.append(stored(asking("c", {PERCENT: "10"})))
    outcomes = [one["outcome"] for one in plan(*K.node("n1", 1), *pods).values()]
    assert outcomes == ["PLACE", "PLACE", "UNSCHEDULABLE"]


@pytest.mark.parametrize(
    ("labels", "spec", "busy", "priority", "cards"),
    [
        ({}, None, [], 0, [1, 3]),
        ({}, None, [3], 0, [0, 2]),
        ({}, None, [2, 3], 0, [0, 1]),
        (HONOR, None, [2, 3], 0, []),
        (HONOR, None, [2, 3], 100, [1, 3]),
        ({}, {}, [2, 3], 0, []),
        ({}, {"allocatePolicy": "Restricted"}, [3], 0, []),
        ({}, {"ringBusBandwidth": "200Gi"}, [], 0, [0, 2]),
    ],
)
def test_partitions(
    labels: Json, spec: Json | None, busy: list[int], priority: int, cards: list[int]
) -> None:
    node, device = K.node("n1", 4)
    table = [{"minors": [0, 2], "ringBusBandwidth": "400Gi"}, {"minors": [1, 3], "allocationScore": 5}]
    device["metadata"] |= {
        "labels": labels,
        "annotations": {f"{koordinator.GROUP}/gpu-partitions": json.dumps({"2": table})},
    }
    pod = stored(asking("p", {GPU: "2"}), priority)
    if spec is not None:
        pod["metadata"]["annotations"][PARTITION_SPEC] = json.dumps(spec)
    running = [K.running(f"r{card}", 1000, 10 - card, card=card) for card in busy]
    assert minors(plan(node, device, *running, pod)["default/p"]) == cards


@pytest.mark.parametrize(("count", "cards"), [(4, [4, 5, 6, 7]), (3, [])])
def test_hopper_node_has_aligned_partitions(count: int, cards: list[int]) -> None:
    node, device = K.node("n1", 8)
    node["metadata"]["labels"] |= {"node.koordinator.sh/gpu-model": "H800", **HONOR}
    pod = stored(asking("p", {GPU: str(count)}))
    assert minors(plan(node, device, K.running("r", 1000, card=1), pod)["default/p"]) == cards


@pytest.mark.parametrize(("phase", "outcome"), [("Available", "UNSCHEDULABLE"), ("Failed", "PLACE")])
def test_cards_of_a_reservation_are_taken(phase: str, outcome: str) -> None:
    reservation = koordinator.reservation("r", {PERCENT: "100"})
    reservation["metadata"]["annotations"] = {RECORD: koordinator.record("n1", 0, 16000)}
    reservation["status"] = {"phase": phase, "nodeName": "n1"}
    decision = plan(*K.node("n1", 1), reservation, K.pending("p", 1000, 1000))["default/p"]
    assert (decision["outcome"], victims_of(decision)) == (outcome, [])


def test_share_without_a_card_still_takes_a_gpu_of_a_plain_node() -> None:
    stray = objects.running(stored(asking("stray", {PERCENT: "50"})), "n1")
    assert plan(koordinator.node("n1", 1), stray, whole("p", 0))["default/p"]["outcome"] == "UNSCHEDULABLE"


@pytest.fixture
def stack(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> Stack:
    cluster.add(*koordinator.definitions())
    stack = Stack(processes, cluster, kubelet)
    stack.start_server()
    start_scheduler(processes, cluster, **example_config(stack.shim.url))
    return stack


def test_mixed_cluster_places_and_preempts_on_each_kind_of_node(stack: Stack) -> None:
    stack.given(*K.node("koord", 1), *HAMI.node("hami", 1), objects.plain_node("plain", 1))
    stack.submit(K.pending("low-k", 9000, 10), HAMI.pending("low-h", 9000, 10))
    assert [stack.node_of(pod) for pod in ("low-k", "low-h")] == ["koord", "hami"]
    stack.submit(whole("low-p", 10))
    assert stack.node_of("low-p") == "plain"

    for pod, node, victim in [
        (K.pending("k", 9000, 100), "koord", "low-k"),
        (HAMI.pending("h", 9000, 100), "hami", "low-h"),
        (whole("p", 100), "plain", "low-p"),
    ]:
        before, name = {*stack.pods()}, pod["metadata"]["name"]
        stack.submit(pod)
        assert stack.node_of(name) == node
        assert before - {*stack.pods()} == {victim}
    records = {
        name: {RECORD, objects.HAMI_ALLOCATED} & {*annotations_of(pod)} for name, pod in stack.pods().items()
    }
    assert records == {"k": {RECORD}, "h": {objects.HAMI_ALLOCATED}, "p": set()}


def no_device(stack: Stack, odd: str, other: str, lists_no_gpu: bool = False) -> None:
    stack.given(objects.plain_node(odd, 1), *([koordinator.device(odd, 0)] if lists_no_gpu else []))
    stack.submit(K.pending("share", 1000, 200))
    assert stack.node_of("share") == other
    stack.submit(whole("low", 10))
    assert stack.node_of("low") == odd
    stack.submit(whole("p", 100))
    assert stack.node_of("p") == odd
    assert stack.running() == ["p", "share"]
    assert {name: minors_of(pod) for name, pod in stack.pods().items()} == {"p": [], "share": [0]}


def device_lists_no_gpu(stack: Stack, odd: str, other: str) -> None:
    no_device(stack, odd, other, lists_no_gpu=True)


def device_deleted(stack: Stack, odd: str, other: str) -> None:
    stack.given(*K.node(odd, 1))
    stack.api.delete(DEVICES, odd)
    stack.wait_until_seen([DEVICES])
    stack.submit(K.pending("a", 9000))
    assert stack.node_of("a") == other
    stack.submit(K.pending("b", 9000))
    stack.wait_until_refused("b")
    stack.restart_server()
    stack.submit(K.pending("c", 9000), K.pending("small", 1000))
    assert stack.node_of("small") == other
    stack.wait_until_refused("c", "whole GPUs")
    stack.api.delete(PODS, "b")
    stack.submit(koordinator.device(odd, 1))
    assert stack.node_of("c") == odd


def device_appears(stack: Stack, odd: str, other: str) -> None:
    stack.given(koordinator.node(odd, 2), whole("old", 50, odd))
    stack.given(koordinator.device(odd, 2))
    stack.submit(K.pending("a", 16000, 200))
    assert stack.node_of("a") == other
    stack.submit(K.pending("b", 1000, 10))
    stack.wait_until_refused("b")
    stack.submit(K.pending("p", 1000, 100))
    assert [stack.node_of(pod) for pod in ("p", "b")] == [odd, odd]
    assert stack.running() == ["a", "b", "p"]


def device_malformed(stack: Stack, odd: str, other: str) -> None:
    node, device = K.node(odd, 1)
    del device["spec"]["devices"][0]["minor"]
    stack.given(node, device)
    stack.submit(K.pending("a", 9000))
    assert stack.node_of("a") == other
    stack.submit(whole("b", 0))
    stack.wait_until_refused("b", "its Device object is malformed: spec.devices[0].minor")


def record_malformed(stack: Stack, odd: str, other: str) -> None:
    garbled = K.running("garbled", 9000, node=odd)
    garbled["metadata"]["annotations"][RECORD] = '{"gpu":[{"minor":'
    stack.given(*K.node(odd, 2), garbled)
    stack.submit(K.pending("a", 9000))
    assert stack.node_of("a") == other
    stack.submit(K.pending("b", 9000))
    stack.wait_until_refused("b", "default/garbled")


@pytest.mark.parametrize(
    "state",
    [no_device, device_lists_no_gpu, device_deleted, device_appears, device_malformed, record_malformed],
)
def test_state_of_one_node_leaves_the_other_alone(
    stack: Stack, state: Callable[[Stack, str, str], None]
) -> None:
    """Beside the odd node is a sound one of one card, first before it and then after it."""
    orders: Sequence[tuple[str, str]] = [("n1", "n2"), ("n2", "n1")]
    for odd, other in orders:
        stack.given(*K.node(other, 1))
        state(stack, odd, other)
        stack.clear(DEVICES)


def test_pod_that_needs_more_than_cards_is_refused(stack: Stack) -> None:
    stack.given(*K.node("n1", 2), objects.plain_node("n2", 2))
    joint = asking("joint", {GPU: "1"})
    joint["metadata"]["annotations"][f"{koordinator.GROUP}/device-joint-allocate"] = "{}"
    stack.submit(joint, asking("rdma", {koordinator.RDMA: "100"}), asking("bad", {PERCENT: "150"}))
    stack.wait_until_refused("joint", "a joint allocation")
    stack.wait_until_refused("rdma", "RDMA")
    stack.wait_until_refused("bad", "a multiple of 100")


@pytest.mark.parametrize("over_quota", [True, False])
def test_preempt_call_waits_to_learn_of_an_elastic_quota(stack: Stack, over_quota: bool) -> None:
    """It plays koord-scheduler, which calls preempt first and says only afterwards that a quota is full."""
    mate, pod = K.running("mate", 16000, 10, card=1), K.pending("p", 16000, 100)
    pod["spec"]["schedulerName"] = "koord-scheduler"
    for member in (mate, pod):
        member["metadata"]["labels"][koordinator.QUOTA] = "team"
    stack.given(*K.node("n1", 2), K.running("other", 16000, 1), mate, pod)

    def preempt(victim: str) -> None:
        offer = {"n1": {"Pods": [{"UID": stack.pod(victim)["metadata"]["uid"]}]}}
        reply = stack.shim.post("/extender/preempt", {"Pod": stack.pod("p"), "NodeNameToMetaVictims": offer})
        assert reply == {"NodeNameToMetaVictims": {}}

    preempt("mate")
    message = "0/1 nodes are available: " + ("Insufficient quotas" if over_quota else "Insufficient cpu")
    status = {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}
    stack.api.patch(PODS, "p", {"status": status}, subresource="status", strategic=True)
    if over_quota:
        stack.wait_until("p", "woken", lambda p: "cardroom.io/wake" in annotations_of(p))
        preempt("other")
        assert stack.server.reservations() == []
        preempt("mate")
    stack.api.wait_until_gone(PODS, "mate" if over_quota else "other")
    assert stack.running() == ["other" if over_quota else "mate"]
