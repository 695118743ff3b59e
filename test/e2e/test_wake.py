"""A pod that no node passes for is shown only to `preempt`. If that call is lost, the pod sleeps.

Each test ends long before the five minutes after which a scheduler tries a pod by itself.
"""

import contextlib
from collections.abc import Iterator

import pytest

from harness import koord_scheduler
from harness.api import NODES, PODS, Json
from harness.control_plane import ControlPlane
from harness.gangs import POLICY_CRD, policy
from harness.kubelet import Kubelet
from harness.live import Live, apart_from, resident, urgent
from harness.objects import hami_node
from harness.processes import Processes
from harness.programs import Shim
from harness.stack import Stack
from harness.waiting import wait_for

# What the scheduler says of each shortage.
SHORTAGES = {
    "cpu": "Insufficient cpu",
    "memory": "Insufficient memory",
    "pods": "Too many pods",
    "ports": "free ports",
    "anti-affinity": "anti-affinity",
}


@pytest.fixture(params=["kube-scheduler", koord_scheduler.NAME])
def stack(
    request: pytest.FixtureRequest, cluster: ControlPlane, kubelet: Kubelet, processes: Processes
) -> Iterator[Stack]:
    """Its shim keeps its port when it is started again."""
    koord = request.param == koord_scheduler.NAME
    if koord:
        koord_scheduler.install(cluster)
    cluster.install_crds(POLICY_CRD)
    live = Stack(processes, cluster, kubelet, request.param if koord else "cardroom")
    with contextlib.closing(live):
        live.start_server()
        live.shim.process.kill()
        live.shim = Shim(processes, live.server.address, listen=processes.port().address)
        if koord:
            koord_scheduler.start(processes, cluster, live.shim.url)
        else:
            live.start_scheduler()
        yield live


def crowd(stack: Stack, shortage: str) -> Json:
    """Fills n1 with the pod `a`, and returns the pod `p`, which needs its place and its card."""
    node, victim, pod = hami_node("n1", 1, cpu="8", memory="8Gi"), resident("a", 10), urgent()
    if shortage == "pods":
        node["status"]["allocatable"]["pods"] = "1"
    elif shortage == "anti-affinity":
        pod["spec"]["affinity"] = apart_from("a", "zone")
        node["metadata"]["labels"]["zone"] = "z"
    for container in (body["spec"]["containers"][0] for body in (victim, pod)):
        if shortage == "ports":
            container["ports"] = [{"containerPort": 80, "hostPort": 80}]
        elif shortage in ("cpu", "memory"):
            container["resources"]["limits"][shortage] = {"cpu": "6", "memory": "6Gi"}[shortage]
    stack.given(node, victim)
    return pod


def fall_asleep(stack: Stack, pod: Json, shortage: str) -> None:
    pod["spec"]["priority"] = 100  # `submit` turns it into the class.
    stack.submit(pod)
    stack.wait_until_refused("p", SHORTAGES[shortage])


def check(stack: Stack) -> None:
    stack.check(evicted=["a"])
    wait_for("no taint", lambda: not stack.api.get(NODES, "n1")["spec"].get("taints"))


@pytest.mark.parametrize("shortage", SHORTAGES)
def test_pod_that_came_while_the_server_was_down(stack: Stack, shortage: str) -> None:
    pod = crowd(stack, shortage)
    stack.server.process.kill()
    fall_asleep(stack, pod, shortage)
    stack.server.process.start()
    check(stack)


def test_pod_that_came_while_the_shim_was_down(stack: Stack) -> None:
    """The first attempt after a wake-up is lost too."""
    pod = crowd(stack, "cpu")
    stack.shim.process.kill()
    fall_asleep(stack, pod, "cpu")
    stack.wait_until("p", "woken", lambda p: "cardroom.io/wake" in p["metadata"].get("annotations", {}))
    stack.shim.process.start()
    check(stack)


def test_plan_that_is_approved_later(stack: Stack) -> None:
    stack.given(policy(mode="OnApproval"))
    pod = crowd(stack, "cpu")
    stack.server.process.kill()
    fall_asleep(stack, pod, "cpu")
    stack.server.process.start()
    stack.wait_for_log("awaits approval")
    stack.check(pending=["p"])
    (plan,) = stack.ctl("plans", "-o", "json").json()["plans"]
    assert stack.ctl("approve", plan["id"]).code == 0
    check(stack)


def test_marks_of_a_wake_up_that_was_cut_short_are_removed(live: Live) -> None:
    node, others = hami_node("n1", 1), [{"key": "team", "value": "ml", "effect": "NoSchedule"}]
    node["spec"]["taints"] = [*others, {"key": "cardroom.io/wake", "effect": "PreferNoSchedule"}]
    live.add(node, urgent())
    live.api.patch(PODS, "p", {"status": {"nominatedNodeName": "wake.cardroom.io"}}, subresource="status")
    live.start_server()
    live.api.wait_for(NODES, "n1", "rid of the taint", lambda n: n["spec"]["taints"] == others)
    live.check(pending=["p"])
