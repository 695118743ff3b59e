"""The harness judges other tests, so it must notice what it claims to."""

import contextlib
import math
import sys
import time
from pathlib import Path

import pytest

from harness import koordinator, objects, volcano_objects
from harness.api import BUDGETS, NODES, PODS, Api, Json
from harness.control_plane import ControlPlane
from harness.device_plugins import Share
from harness.kubelet import Kubelet
from harness.objects import annotations_of, container, hami_node, plain_node, pod, running
from harness.processes import Processes
from harness.scheduler import extender, start_scheduler
from harness.vgpu_plugin import VgpuPlugin
from harness.waiting import wait_for

ONE_CARD = "GPU-n1-0,NVIDIA,6000,0:;"


def bind_as_hami(cluster: ControlPlane, body: Json, devices: str, lock: str | None) -> None:
    """Binds the pod to n1."""
    body["metadata"]["labels"][objects.HAMI_NODE] = "n1"
    body["metadata"]["annotations"] = {
        objects.HAMI_NODE: "n1",
        objects.HAMI_ALLOCATED: devices,
        objects.HAMI_TO_ALLOCATE: devices,
        objects.HAMI_BIND_PHASE: "allocating",
        objects.HAMI_BIND_TIME: "1700000000",
    }
    cluster.add(body)
    cluster.api.patch(NODES, "n1", {"metadata": {"annotations": {objects.HAMI_LOCK: lock}}})
    cluster.api.bind(body["metadata"]["name"], "n1")


def bind(cluster: ControlPlane, body: Json, node: str = "n1") -> str:
    """Returns its UID."""
    metadata = cluster.add(body)[0]["metadata"]
    cluster.api.bind(metadata["name"], node)
    return str(metadata["uid"])


def once_admitted_or_not(api: Api, name: str = "p") -> Json:
    return api.wait_for(PODS, name, "admitted or not", lambda p: p["status"]["phase"] != "Pending")


def lock_for(name: str) -> str:
    return f"{objects.timestamp()},default,{name}"


def test_hami_plugin_consumes_the_slots_and_releases_the_lock(
    cluster: ControlPlane, kubelet: Kubelet
) -> None:
    cluster.add(hami_node("n1"))
    spec = {
        "initContainers": [container("init")],
        "containers": [container("a", gpus=2, mib=6144, cores=25), container("b"), container("c", mib=2048)],
    }
    devices = ";GPU-n1-0,NVIDIA,6144,25:GPU-n1-1,NVIDIA,6144,25:;;GPU-n1-0,NVIDIA,2048,0:;"

    bind_as_hami(cluster, pod("p", spec=spec), devices, lock_for("p"))

    started = once_admitted_or_not(cluster.api)
    assert started["status"]["phase"] == "Running"
    assert annotations_of(started)[objects.HAMI_TO_ALLOCATE] == ";;;;;;"
    assert annotations_of(started)[objects.HAMI_ALLOCATED] == devices
    assert annotations_of(started)[objects.HAMI_BIND_PHASE] == "success"
    assert objects.HAMI_LOCK not in annotations_of(cluster.api.get(NODES, "n1"))
    assert kubelet.given[started["metadata"]["uid"]].containers == {
        "a": [Share("GPU-n1-0", 6144, 25), Share("GPU-n1-1", 6144, 25)],
        "c": [Share("GPU-n1-0", 2048, 0)],
    }


@pytest.mark.parametrize(
    "devices, lock, phase, violation",
    [
        (ONE_CARD, None, "Running", "the node lock is held by None"),
        (ONE_CARD, lock_for("gone"), "Failed", "which does not exist"),
        (ONE_CARD, "yesterday,default,p", "Failed", "is malformed"),
        (ONE_CARD, lock_for("neighbour"), "Failed", "its slot has 0"),
        ("GPU-n1-0,NVIDIA,1,0:GPU-n1-1,NVIDIA,1,0:;", lock_for("p"), "Failed", "its slot has 2"),
        ("GPU-n1-0,NVIDIA,6k,0:;", lock_for("p"), "Failed", "cannot decode"),
        ("GPU-n1-0,L40S,6000,0:;", lock_for("p"), "Running", "not in canonical form"),
        ("GPU-n1-0,NVIDIA,0,0:;", lock_for("p"), "Running", "gives no memory"),
        ("GPU-n2-0,NVIDIA,6000,0:;", lock_for("p"), "Running", "not a healthy card"),
        ("GPU-n1-1,NVIDIA,6001,0:;", lock_for("p"), "Running", "over-committed: devmem 16001 of 16000"),
    ],
    ids=lambda value: str(value).rpartition("Z,")[2],
)
def test_hami_plugin_reports(
    cluster: ControlPlane, kubelet: Kubelet, devices: str, lock: str | None, phase: str, violation: str
) -> None:
    cluster.add(hami_node("n1"), running(pod("neighbour", mib=10000), "n1", [1]))

    bind_as_hami(cluster, pod("p", mib=6000), devices, lock)

    assert once_admitted_or_not(cluster.api)["status"]["phase"] == phase
    assert violation in "\n".join(kubelet.violations)
    kubelet.violations.clear()


def test_a_force_deleted_pod_is_admitted_and_takes_the_next_pods_record(
    cluster: ControlPlane, api: Api, kubelet: Kubelet
) -> None:
    cluster.add(hami_node("n1"))
    kubelet.hold_starts("n1")
    bind_as_hami(cluster, pod("first", mib=6000), ONE_CARD, lock_for("first"))
    api.delete(PODS, "first", grace=0)
    bind_as_hami(cluster, pod("p", mib=1000), "GPU-n1-1,NVIDIA,1000,0:;", lock_for("p"))

    kubelet.resume_starts("n1")

    assert once_admitted_or_not(api)["status"]["reason"] == "UnexpectedAdmissionError"
    assert kubelet.accept_rejections() == ["default/p"]
    assert kubelet.violations.pop() == (
        "default/first on n1: was given main: GPU-n1-1 (1000 MiB, 0 cores),"
        " but its record says main: GPU-n1-0 (6000 MiB, 0 cores)"
    )


@pytest.mark.parametrize("lock", [lock_for("p"), None], ids=["locked", "unlocked"])
def test_the_failed_admission_of_a_deleted_pod_is_no_violation(
    cluster: ControlPlane, api: Api, kubelet: Kubelet, lock: str | None
) -> None:
    cluster.add(hami_node("n1"))
    kubelet.hold_starts()
    bind_as_hami(cluster, pod("p", mib=6000), ONE_CARD, lock)
    api.delete(PODS, "p", grace=0)
    behind = bind(cluster, pod("behind"))

    kubelet.resume_starts()

    api.wait_until_running("behind")
    assert list(kubelet.given) == [behind] and kubelet.rejected == []
    assert annotations_of(api.get(NODES, "n1")).get(objects.HAMI_LOCK) == lock


def test_a_lagging_node_ends_no_pod_before_admitting_it_and_delays_no_other_node(
    cluster: ControlPlane, api: Api, kubelet: Kubelet
) -> None:
    cluster.add(hami_node("n1"), plain_node("n2"))
    kubelet.hold_starts("n1")
    bind_as_hami(cluster, pod("p", mib=6000), ONE_CARD, lock_for("p"))
    api.delete(PODS, "p")
    bind(cluster, pod("elsewhere"), "n2")

    api.wait_until_running("elsewhere")
    waiting = api.get(PODS, "p")
    assert "startTime" not in waiting["status"]

    with contextlib.closing(api.watch(PODS, waiting["metadata"]["resourceVersion"])) as watch:
        kubelet.resume_starts("n1")
        last = next(body for change, body in watch if change == "DELETED")
    assert last["status"]["phase"] == "Failed" and last["status"]["startTime"]
    assert objects.HAMI_LOCK not in annotations_of(api.get(NODES, "n1"))


@pytest.mark.parametrize("waits", [False, True])
def test_a_force_deleted_pods_containers_keep_their_card_for_two_seconds(
    cluster: ControlPlane, api: Api, kubelet: Kubelet, waits: bool
) -> None:
    cluster.add(hami_node("n1"))
    bind_as_hami(cluster, pod("old", mib=12000), "GPU-n1-0,NVIDIA,12000,0:;", lock_for("old"))
    old = kubelet.given[api.wait_until_running("old")["metadata"]["uid"]]
    deleted_at = time.monotonic()
    api.delete(PODS, "old", grace=0)
    wait_for("the kubelet to see it", lambda: old.exited_at < math.inf)
    assert deleted_at + 2 <= old.exited_at <= time.monotonic() + 2
    if waits:
        time.sleep(2)

    bind_as_hami(cluster, pod("p", mib=6000), ONE_CARD, lock_for("p"))

    new = kubelet.given[api.wait_until_running("p")["metadata"]["uid"]]
    if new.admitted_at < old.exited_at:
        assert "running containers, GPU-n1-0 is over-committed: devmem 18000" in kubelet.violations.pop()


def test_a_plugin_outage_rejects_gpu_pods_before_allocatable_shows_it(
    cluster: ControlPlane, api: Api, kubelet: Kubelet
) -> None:
    def devices(node: Json) -> str:
        return str(node["status"]["allocatable"][objects.GPU])

    cluster.add(hami_node("n1"))
    kubelet.allocatable_delay = None
    kubelet.stop_plugin("n1")
    bind_as_hami(cluster, pod("lost", mib=6000), ONE_CARD, lock := lock_for("lost"))
    bind(cluster, pod("without-gpu"))

    api.wait_until_running("without-gpu")
    status, node = api.get(PODS, "lost")["status"], api.get(NODES, "n1")
    assert (status["phase"], status["reason"]) == ("Failed", "UnexpectedAdmissionError") and status[
        "startTime"
    ]
    assert [rejection.pod for rejection in kubelet.rejected] == ["default/lost"]
    assert devices(node) == "20" and annotations_of(node)[objects.HAMI_LOCK] == lock

    kubelet.start_plugin("n1")
    kubelet.allocatable_delay = 0.05
    kubelet.stop_plugin("n1")
    api.wait_for(NODES, "n1", "without devices", lambda node: devices(node) == "0")
    kubelet.start_plugin("n1")
    assert devices(api.get(NODES, "n1")) == "20"
    bind_as_hami(cluster, pod("p", mib=6000), ONE_CARD, lock_for("p"))
    api.wait_until_running("p")


INIT_HAS_TWO = {"initContainers": [container("init", gpus=2)]}


@pytest.mark.parametrize(
    "node, resident, wanted, reason",
    [
        (plain_node("n1", 2), pod("r", gpus=1, spec=INIT_HAS_TWO), {objects.GPU: "1"}, "Unexpected"),
        (plain_node("n1", 3), pod("r", gpus=1, spec=INIT_HAS_TWO), {objects.GPU: "1"}, ""),
        (hami_node("n1", 1, slots=1), pod("r", gpus=1), {objects.GPU: "1"}, "Unexpected"),
        (hami_node("n1", 1, slots=1), pod("r", gpus=1), {objects.GPU_MEMORY: "1000"}, ""),
        (volcano_objects.vgpu_node("n1", 1), pod("r"), {volcano_objects.MEMORY: "17k"}, "Unexpected"),
        (koordinator.node("n1", 1), pod("r"), {koordinator.MEMORY: "16Gi"}, f"OutOf{koordinator.MEMORY}"),
    ],
    ids=["init", "init fits", "slots", "memory without a count", "volcano", "koordinator"],
)
def test_the_kubelet_counts_devices_against_allocatable(
    cluster: ControlPlane, kubelet: Kubelet, node: Json, resident: Json, wanted: dict[str, str], reason: str
) -> None:
    cluster.add(node, running(resident, "n1"))

    bind(cluster, koordinator.asking("p", wanted))

    status = once_admitted_or_not(cluster.api)["status"]
    assert status.get("reason", "").removesuffix("AdmissionError") == reason
    assert [", but " in violation for violation in kubelet.violations] == [True] * bool(reason)
    assert kubelet.accept_rejections() == ["default/p"] * bool(reason)


def test_volcanos_plugin_hands_out_the_oldest_record_of_any_pod(
    cluster: ControlPlane, api: Api, kubelet: Kubelet
) -> None:
    def recorded(name: str, cards: list[int], second: int) -> Json:
        devices = "".join(f"GPU-n1-{card},NVIDIA,1000,0:" for card in cards)
        record = dict.fromkeys([volcano_objects.ALLOCATED, volcano_objects.TO_ALLOCATE], devices)
        record |= {volcano_objects.NODE: "n1", volcano_objects.TIME: str(second)}
        return volcano_objects.vgpu_pod(name, name, 1000, cards=len(cards), annotations=record)

    kubelet.plugins.insert(0, VgpuPlugin())
    cluster.add(
        volcano_objects.vgpu_node("n1"), recorded("of-two-cards", [0, 1], 1), recorded("unbound", [1], 2)
    )

    uid = bind(cluster, recorded("p", [0], 3))

    api.wait_until_running("p")
    assert kubelet.given[uid].shares == [Share("GPU-n1-1", 1000, 0)]
    assert "but its record says main: GPU-n1-0" in kubelet.violations.pop()
    assert volcano_objects.STARTED.items() <= annotations_of(api.get(PODS, "unbound")).items()


def test_a_terminating_pod_keeps_its_gpu_until_it_is_ended(
    cluster: ControlPlane, api: Api, kubelet: Kubelet
) -> None:
    kubelet.termination_delay = None
    cluster.add(
        plain_node("n1", 1), running(pod("old", gpus=1), "n1"), pod("early", gpus=1), pod("late", gpus=1)
    )
    api.delete(PODS, "old")

    api.bind("early", "n1")
    api.wait_for(PODS, "early", "refused", lambda p: p["status"]["phase"] == "Failed")
    assert kubelet.violations.pop() == "default/early on n1: wants 1 of nvidia.com/gpu, but 0 are free"

    kubelet.end("old")
    api.bind("late", "n1")
    api.wait_until_running("late")


def test_the_stock_scheduler_preempts(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> None:
    cluster.add(plain_node("n1", 1), running(pod("low", gpus=1, priority=-5), "n1"))
    start_scheduler(processes, cluster)

    cluster.add(pod("urgent", gpus=1, priority=100))

    assert cluster.api.wait_until_running("urgent")["spec"]["priority"] == 100
    assert list(kubelet.ended_at) == ["default/low"]


def test_the_scheduler_calls_its_extender(cluster: ControlPlane, processes: Processes) -> None:
    cluster.add(hami_node("n1"), pod("p", mib=1000))
    url = f"http://{processes.port().address}/extender"

    start_scheduler(processes, cluster, [extender(url)])

    refused = cluster.api.wait_for(PODS, "p", "refused", lambda p: objects.condition(p, "PodScheduled"))
    assert f"{url}/filter" in refused["status"]["conditions"][0]["message"]


def test_the_kubelet_holds_starts_and_outlasts_a_restart(cluster: ControlPlane, kubelet: Kubelet) -> None:
    kubelet.hold_starts()
    kubelet.termination_delay = 0.05
    cluster.add(plain_node("n1", 1), pod("p", gpus=1))
    cluster.api.bind("p", "n1")
    wait_for("the binding to be seen", lambda: "default/p" in kubelet.bound_at)

    cluster.restart_api_server()
    assert cluster.api.get(PODS, "p")["status"]["phase"] == "Pending"
    kubelet.resume_starts()

    cluster.api.wait_until_running("p")
    cluster.api.delete(PODS, "p")
    cluster.api.wait_until_gone(PODS, "p")


def test_wipe_removes_what_would_linger(cluster: ControlPlane, api: Api) -> None:
    stuck = running(pod("stuck", namespace="team"), "n1")
    stuck["metadata"]["finalizers"] = ["example.com/keep"]
    *_, budget = cluster.add(plain_node("n1"), stuck, objects.budget("b", {"app": "x"}, 2))
    assert budget["status"]["disruptionsAllowed"] == 2

    cluster.wipe()

    assert api.list(PODS) + api.list(NODES) + api.list(BUDGETS) == []


def test_children_die_with_a_killed_parent(processes: Processes) -> None:
    script = (
        "import pathlib, sys, time; from harness.processes import Processes;"
        "child = Processes(pathlib.Path(sys.argv[1])).start('child', ['sleep', '600']);"
        "child.wait_until('sleeping', lambda: 'sleep' in open(f'/proc/{child.pid}/comm').read());"
        "print('child', child.pid, flush=True); time.sleep(600)"
    )
    command = [sys.executable, "-c", script, str(processes.folder)]
    parent = processes.start("parent", command, {"PYTHONPATH": str(Path(__file__).parent)})
    child = int(parent.wait_for_output(r"child (\d+)\n")[1])

    def dead() -> bool:
        try:
            return "zombie" in Path(f"/proc/{child}/status").read_text()
        except OSError:
            return True

    parent.kill()
    wait_for("the child to die", dead)


def test_no_thread_runs_once_a_process_is_paused(processes: Processes) -> None:
    script = (
        "import threading, time;"
        "[threading.Thread(target=time.sleep, args=[600]).start() for _ in range(32)];"
        "print('started', flush=True)"
    )
    child = processes.start("child", [sys.executable, "-c", script])
    child.wait_for_output("started")
    statuses = list(Path(f"/proc/{child.pid}/task").glob("*/status"))
    for _ in range(100):
        child.pause()
        assert sum("(stopped)" in status.read_text() for status in statuses) == 33
        child.resume()
