"""From the bind to the container: kubelets that lag, device plugins that die, and pods deleted with force.

The stand-in kubelet fails a test if a container gets other cards than its record names, or over-commits one.
"""

import json
import time

import pytest

from harness import volcano_objects
from harness.api import NODES, PODS, Json
from harness.live import Live, deletion, resident, urgent
from harness.objects import HAMI_LOCK, REST, annotations_of, hami_node, plain_node, pod, timestamp
from harness.replicas import metrics
from harness.vgpu_plugin import VgpuPlugin
from harness.waiting import wait_for

BURST = [f"p{index}" for index in range(6)]


def times(**kubernetes: str) -> Json:
    return {"kubernetes": kubernetes}


def bound(live: Live) -> list[str]:
    return [body["metadata"]["name"] for body in live.api.list(PODS) if body["spec"].get("nodeName")]


def lock_of(live: Live) -> str:
    return annotations_of(live.api.get(NODES, "n1")).get(HAMI_LOCK, "")


def rest_of(live: Live) -> Json:
    return dict(json.loads(annotations_of(live.api.get(NODES, "n1")).get(REST, "{}")))


def on_probation(seconds: float) -> Json:
    node = plain_node("n1", 8)
    node["metadata"]["annotations"][REST] = json.dumps({"until": timestamp(seconds), "failures": 1})
    return node


def share(dialect: str, name: str, mib: int) -> Json:
    if dialect == "hami":
        return pod(name, mib=mib)
    limits = {volcano_objects.NUMBER: "1", volcano_objects.MEMORY: str(mib)}
    return pod(
        name, spec={"containers": [{"name": "main", "image": "none", "resources": {"limits": limits}}]}
    )


def start(live: Live, dialect: str, *bodies: Json, config: Json) -> None:
    """On n1, with that dialect's plugin. The chart's kube-scheduler does not ask about vGPU resources."""
    live.kubelet.plugins.append(VgpuPlugin())
    live.add(hami_node("n1") if dialect == "hami" else volcano_objects.vgpu_node("n1"), *bodies)
    live.start_server(config=config)
    vgpu = {"managedResources": [{"name": volcano_objects.NUMBER}]}
    live.start_scheduler({} if dialect == "hami" else vgpu)


def start_lagging(live: Live, dialect: str, config: Json) -> str:
    """Returns the first pod of a burst, which is bound and not admitted. No two shares are alike."""
    live.kubelet.hold_starts()
    start(live, dialect, *(share(dialect, name, 1000 + n) for n, name in enumerate(BURST)), config=config)
    (first,) = wait_for("a pod to be bound", lambda: bound(live))
    return first


def wait_until_binds_give_up(live: Live, saying: str) -> None:
    """Any bind that takes its turn too early has done so by then."""
    live.wait_for_log(f"cannot bind .* the node is locked by pod default/{saying}")


@pytest.mark.parametrize("dialect", ["hami", "volcano"])
def test_nobody_follows_a_vanished_pod_while_the_kubelet_may_admit_it(live: Live, dialect: str) -> None:
    first = start_lagging(live, dialect, times(kubeletLag="12s", lockWait="3s"))
    live.delete(first)
    wait_until_binds_give_up(live, rf"{first} \(deleted")
    assert bound(live) == []
    live.kubelet.resume_starts()
    live.check()


@pytest.mark.parametrize("restart", [False, True])
def test_a_namesake_does_not_inherit_the_lock(live: Live, restart: bool) -> None:
    """After a restart only the lock tells of the first pod."""
    live.kubelet.hold_starts()
    live.start(hami_node("n1"), pod("p", mib=1000), config=times(kubeletLag="12s", lockWait="1s"))
    wait_for("p to be bound", lambda: bound(live))
    if restart:
        live.server.process.kill()
    live.delete("p")
    live.add(pod("p", mib=2000))
    if restart:
        live.restart_server()
    wait_until_binds_give_up(live, "p")
    assert bound(live) == []
    live.kubelet.resume_starts()
    live.check()


@pytest.mark.parametrize("dialect", ["hami", "volcano"])
def test_a_lag_beyond_the_wait_costs_one_pod_and_no_card_is_mixed_up(live: Live, dialect: str) -> None:
    first = start_lagging(live, dialect, times(kubeletLag="1s", restTime="1s"))
    live.delete(first)
    (second,) = wait_for("the next pod to be bound", lambda: bound(live))
    live.kubelet.resume_starts()
    live.wait_until(second, "rejected", lambda body: body["status"]["phase"] == "Failed")
    assert live.kubelet.accept_rejections() == [f"default/{second}"]
    # The deleted pod has used that pod's record up, and ends at once.
    assert live.kubelet.violations.pop().startswith(f"default/{first} on n1: was given")
    live.check()


def test_a_lock_past_its_timeout_stays_while_its_pod_waits_for_the_kubelet(live: Live) -> None:
    first = start_lagging(live, "hami", times(lockWait="1s"))
    live.annotate_node("n1", HAMI_LOCK, f"{timestamp(3600)},default,{first}")
    live.restart_server()
    wait_until_binds_give_up(live, first)
    assert bound(live) == [first] and lock_of(live).endswith(f",{first}")
    live.kubelet.resume_starts()
    live.check()


def test_the_lock_of_a_pod_that_may_have_been_bound_before_it_vanished_stays(live: Live) -> None:
    """Its Binding took effect, and the reply was lost."""
    tap = live.tap()
    tap.fail("/pods/p/binding", 500, takes_effect=True)
    voiding = tap.delay("^PATCH /api/v1/namespaces/default/pods/p/status .*cardroom.io/wake")
    live.kubelet.hold_starts()
    live.start(hami_node("n1"), pod("p", mib=1000), config=times(kubeletLag="12s"))
    voiding.wait_until_hit()
    live.delete("p")
    voiding.lift()
    live.wait_for_log("cannot bind default/p")
    assert lock_of(live).endswith(",default,p")
    live.kubelet.resume_starts()
    live.check()


def test_the_record_of_a_rejected_pod_does_not_go_to_the_next(live: Live) -> None:
    """Volcano's plugin would find it, since it does not look at the phase."""
    live.kubelet.allocatable_delay = None
    start(live, "volcano", config=times(restTime="0s"))
    live.kubelet.stop_plugin("n1")
    live.add(share("volcano", "lost", 1000))
    live.wait_until("lost", "rejected", lambda body: body["status"]["phase"] == "Failed")
    live.kubelet.start_plugin("n1")
    live.add(share("volcano", "next", 2000))
    live.check()


def test_a_plugin_outage_costs_one_pod_of_a_burst(live: Live) -> None:
    live.add(hami_node("n1"))
    live.start_server("--metrics-listen", "127.0.0.1:0")
    live.add(*(pod(name, mib=1000 + n) for n, name in enumerate(BURST)))
    live.kubelet.allocatable_delay = None
    live.kubelet.stop_plugin("n1")
    live.start_scheduler()
    rest = wait_for("the rest", lambda: rest_of(live))
    assert rest["failures"] == 1 and rest["cause"].startswith("UnexpectedAdmissionError: Pod was rejected")
    (lost,) = bound(live)
    waiting = next(name for name in BURST if name != lost)
    for command in (["cards"], ["explain", waiting]):
        assert "its kubelet rejected a GPU pod" in " ".join(live.ctl(*command).out.split())
    series = 'cardroom_node_rest_failures{node="n1",state="resting",reason="UnexpectedAdmissionError"}'
    assert metrics(live.server, "")[series] == 1

    live.restart_server()
    live.wait_until_refused(waiting, "rests until")
    live.kubelet.start_plugin("n1")
    live.check()
    assert live.kubelet.accept_rejections() == [f"default/{lost}"]
    wait_for("the rest to be removed", lambda: not rest_of(live))


@pytest.mark.parametrize("dialect", ["hami", "plain"])
def test_each_rest_ends_with_one_probe_and_the_next_is_longer(live: Live, dialect: str) -> None:
    def body(name: str) -> Json:
        return pod(name, mib=1000) if dialect == "hami" else pod(name, gpus=1)

    live.kubelet.allocatable_delay = None
    live.start(hami_node("n1") if dialect == "hami" else plain_node("n1", 8), config=times(restTime="2s"))
    live.kubelet.stop_plugin("n1")
    live.add(body("first"))
    wait_for("the rest", lambda: rest_of(live))
    live.add(*map(body, BURST))
    wait_for("the third rest", lambda: bool(rest_of(live)["failures"] == 3))
    live.kubelet.start_plugin("n1")
    live.check()
    first, second, third = (rejection.at for rejection in live.kubelet.rejected)
    assert second - first >= 2 and third - second >= 4


def test_nobody_is_evicted_for_a_resting_node(live: Live) -> None:
    live.kubelet.allocatable_delay = None
    live.start(hami_node("n1", 1), resident("a", 10, mib=8000), config=times(restTime="2s"))
    live.kubelet.stop_plugin("n1")
    live.add(pod("lost", mib=1000))
    wait_for("the rest", lambda: rest_of(live))
    live.add(urgent())
    wait_for("the probation", lambda: "on probation" in " ".join(live.ctl("explain", "p").out.split()))
    live.check(pending=["p"])
    live.kubelet.start_plugin("n1")
    live.add(pod("probe", mib=1000))
    live.wait_until_terminating("a")
    live.check(evicted=["a", "probe"])


@pytest.mark.parametrize("restart", [False, True])
def test_room_that_an_eviction_has_paid_for_outlasts_a_rest(live: Live, restart: bool) -> None:
    live.kubelet.allocatable_delay = live.kubelet.termination_delay = None
    config = times(restTime="8s")
    live.add(hami_node("n1"), resident("a", 10), resident("x", 200, card=1, mib=8000))
    live.start(hami_node("n2", 1), resident("b", 20, node="n2"), urgent(), config=config)
    live.wait_until_terminating("a")
    live.kubelet.stop_plugin("n1")
    live.add(pod("lost", mib=1000))
    wait_for("the rest", lambda: rest_of(live))
    live.kubelet.start_plugin("n1")
    live.kubelet.end("a")
    if restart:
        live.restart_server()
    assert live.node_of("p") == "n1"
    live.check(evicted=["a"])


def test_a_new_rest_is_not_taken_for_the_one_that_has_just_ended(live: Live) -> None:
    storing = live.tap().delay(f"^PATCH /api/v1/nodes/n1.*{REST}")
    live.kubelet.allocatable_delay = None
    live.start(on_probation(60), pod("probe", gpus=1))
    storing.wait_until_hit()
    live.kubelet.stop_plugin("n1")
    live.add(pod("lost", gpus=1))
    live.wait_for_log("node n1 rests until")
    live.annotate_node("n1", "changed", "yes")
    live.add(plain_node("later"))
    wait_for("the change", lambda: int(live.server.call("Cluster/GetStatus", {})["node_count"]) > 1)
    assert "rests until" in " ".join(live.ctl("cards").out.split())
    storing.lift()


def test_a_probation_without_a_probe_lapses(live: Live) -> None:
    live.add(on_probation(3600))
    live.start_server()
    wait_for("the rest to be removed", lambda: not rest_of(live))


def test_a_pod_of_another_scheduler_cannot_rest_a_node_that_needs_records(live: Live) -> None:
    live.start(hami_node("n1"), hami_node("n2", 1), resident("b", 20, node="n2"))
    live.add(pod("stray", gpus=1, spec={"schedulerName": "other"}))
    live.api.bind("stray", "n1")
    live.wait_until("stray", "rejected", lambda body: body["status"]["phase"] == "Failed")
    assert all(line.startswith("default/stray ") for line in live.kubelet.violations)
    live.kubelet.violations.clear()
    live.add(urgent())
    live.check()


def test_a_pod_that_skips_the_scheduler_cannot_rest_a_node(live: Live) -> None:
    live.kubelet.hold_starts()
    live.start(plain_node("n1", 1), pod("greedy", gpus=9, spec={"nodeName": "n1"}))
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "startTime": timestamp()}
    live.api.patch(PODS, "greedy", {"status": status}, "default", "status")
    live.kubelet.resume_starts()
    live.add(pod("p", gpus=1))
    live.check()
    assert "rests until" not in live.server.process.output()


def test_a_victim_without_a_grace_period_stays_until_its_kubelet_has_ended_it(live: Live) -> None:
    victim = resident("a", 10)
    victim["spec"]["terminationGracePeriodSeconds"] = 0
    tap = live.tap()
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 1), victim, urgent())
    live.wait_until_terminating("a")
    assert live.pod("a")["metadata"]["deletionGracePeriodSeconds"] == 2 and tap.written(deletion("a"))
    live.kubelet.end("a")
    live.check(evicted=["a"])


def test_the_card_of_a_pod_deleted_with_force_is_waited_for(live: Live) -> None:
    live.start(hami_node("n1"), resident("a", 200), resident("b", 10, card=1))
    deleted = time.monotonic()
    live.delete("a")
    live.add(urgent())
    live.check()
    assert live.kubelet.bound_at["default/p"] - deleted >= 2


@pytest.mark.parametrize("kubelet_version", ["v1.27.0-gke.1", "v1.26.9", "fake"])
def test_force_does_not_shorten_a_grace_period_that_has_begun(live: Live, kubelet_version: str) -> None:
    """An older kubelet's own deletion looks the same, and is taken for that."""
    node = hami_node("n1", 1)
    node["status"]["nodeInfo"]["kubeletVersion"] = kubelet_version
    live.kubelet.termination_delay = None
    live.add(node, resident("a", 200))
    live.start_server()
    for grace in (300, 0):
        live.api.delete(PODS, "a", grace=grace)
    live.add(pod("later", mib=1))  # The watch shows it after the deletion.
    wait_for("the deletion", lambda: int(live.server.call("Cluster/GetStatus", {})["pending_gpu_pod_count"]))
    tenants = live.ctl("cards", "-o", "json").json()["nodes"][0]["cards"][0]["tenants"]
    assert len(tenants) == (1 if kubelet_version.startswith("v1.27") else 0), tenants


def test_a_pod_passes_a_node_with_a_line_for_one_that_packs_as_well(live: Live) -> None:
    live.kubelet.hold_starts()
    live.start(*(hami_node(name, 4) for name in ("n1", "n2")), resident("a", 0), resident("b", 0, node="n2"))
    nodes = []
    for name in ("p", "q"):
        live.add(pod(name, mib=16000))
        nodes.append(
            live.wait_until(name, "bound", lambda body: body["spec"].get("nodeName"))["spec"]["nodeName"]
        )
    assert nodes == ["n1", "n2"]
    live.kubelet.resume_starts()
    live.check()
