"""The harness judges other tests, so it must notice what it claims to."""

import sys
from pathlib import Path

import pytest

from harness import objects
from harness.api import BUDGETS, NODES, PODS, Api, Json
from harness.control_plane import ControlPlane
from harness.kubelet import Kubelet
from harness.objects import annotations_of, container, hami_node, plain_node, pod, running
from harness.processes import Processes
from harness.scheduler import extender, start_scheduler
from harness.waiting import wait_for

ONE_CARD = "GPU-n1-0,NVIDIA,6000,0:;"


def bind_as_hami(cluster: ControlPlane, body: Json, devices: str, lock: str | None) -> None:
    """Binds the pod "p" to n1."""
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
    cluster.api.bind("p", "n1")


def once_admitted_or_not(api: Api) -> Json:
    return api.wait_for(PODS, "p", "admitted or not", lambda p: p["status"]["phase"] != "Pending")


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
