"""Who is evicted, and who is not, under a stock kube-scheduler. A card has 16000 MiB."""

import json

import pytest

from harness import objects
from harness.api import NODES, PODS, QUOTAS, Json
from harness.hami_plugin import shares_of
from harness.live import Live, apart_from, resident, urgent
from harness.objects import card_id, condition, hami_node, plain_node, pod, running

ZONE = "topology.kubernetes.io/zone"


def cards_of(live: Live, name: str) -> list[str]:
    live.node_of(name)
    return [share.card for share in shares_of(live.pod(name))]


def test_one_victim_goes_and_its_replacement_waits_for_the_urgent_pod(live: Live) -> None:
    live.kubelet.termination_delay = None
    a = resident("a", 10)
    a["spec"]["terminationGracePeriodSeconds"] = 77
    live.start(hami_node("n1"), a, resident("b", 20, card=1))
    live.add(urgent())

    live.wait_until_terminating("a")
    assert live.pod("a")["metadata"]["deletionGracePeriodSeconds"] == 77
    disruption = condition(live.pod("a"), "DisruptionTarget") or {}
    assert (disruption["status"], disruption["reason"]) == ("True", "PreemptionByScheduler")
    assert live.wait_until_nominated("p") == "n1"
    assert "default/p" in live.wait_for_event("a", "Preempted: ")
    assert "default/a" in live.wait_for_event("p", "Preempting: ")
    live.wait_until_refused("p", "room is held on n1; waiting for preempted pods to exit")

    # With the scheduler away, the replacement is ready for the room before the urgent pod is.
    live.add(pod("a2", mib=16000, priority=10))
    live.wait_until_refused("a2")
    live.scheduler.pause()
    live.kubelet.end("a")
    live.wait_for_log("the room held on n1 is free")
    assert not live.filter("a2", "n1")
    live.scheduler.resume()
    assert cards_of(live, "p") == [card_id("n1", 0)]
    live.check(evicted=["a"], pending=["a2"])

    live.kubelet.finish("p")
    assert cards_of(live, "a2") == [card_id("n1", 0)]
    live.check(evicted=["a"])
    events = map(json.loads, live.ctl("watch", "--no-follow", "-o", "json").out.splitlines())
    story = [event["kind"] for event in events if event["pod"] == "default/p"]
    assert story == ["RESERVED", "EVICTED", "READY", "BOUND"]


def test_plain_node_is_preempted_by_count_and_gets_no_annotation(live: Live) -> None:
    live.start(
        plain_node("n1", 2), *(running(pod(n, gpus=1, priority=p), "n1") for n, p in [("a", 10), ("b", 20)])
    )
    live.add(pod("p", gpus=1, priority=100))
    assert live.node_of("p") == "n1"
    assert not [key for key in objects.annotations_of(live.pod("p")) if "hami" in key]
    live.add(pod("a2", gpus=1, priority=10))
    live.wait_until_refused("a2")
    live.kubelet.finish("p")
    live.check(evicted=["a"])


def test_sum_fits_but_no_card_does(live: Live) -> None:
    first = [resident("a", 10, mib=4000), resident("x", 200, mib=12000)]
    second = [
        resident(n, p, mib=m, card=1) for n, p, m in [("b", 10, 4000), ("c", 20, 4000), ("y", 200, 8000)]
    ]
    live.start(hami_node("n1"), *first, *second, urgent(mib=8000))
    assert cards_of(live, "p") == [card_id("n1", 1)]
    live.check(evicted=["b", "c"])


def test_blocker_without_a_gpu_goes_too(live: Live) -> None:
    """CPU is short, so the scheduler calls only preempt."""
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 1, cpu="8"), resident("a", 10, cpu="1"), resident("b", 10, mib=0, cpu="6"))
    live.add(resident("agent", 0, mib=0), urgent(cpu="4"))
    live.wait_until_terminating("a", "b")
    # Its replacement never reaches an extender, so the nomination must keep it out.
    live.add(pod("b2", cpu="6", priority=10))
    live.kubelet.end("b")
    live.wait_until_refused("p", "room is held")
    live.kubelet.end("a")
    live.check(evicted=["a", "b"], pending=["b2"])


def test_schedulers_own_victims_are_not_evicted_on_top(live: Live) -> None:
    """Blind to cards, it would take b for its CPU. Taking a frees both."""
    live.start(hami_node("n1", 1, cpu="8"), resident("a", 20, cpu="4"), resident("b", 10, mib=0, cpu="4"))
    live.add(urgent(cpu="4"))
    live.check(evicted=["a"])


def test_empty_victim_list_of_a_newer_scheduler_starts_a_preemption(live: Live) -> None:
    live.add(hami_node("n1", 1), resident("a", 10), urgent())
    live.start_server()
    call = {"Pod": live.pod("p"), "NodeNameToMetaVictims": {"n1": {"Pods": [], "NumPDBViolations": 0}}}
    assert not live.shim.post("/extender/preempt", call)["NodeNameToMetaVictims"]
    live.api.wait_until_gone(PODS, "a")
    live.start_scheduler()
    live.check(evicted=["a"])


def test_budget_outweighs_priority(live: Live) -> None:
    served = [resident(name, 10, mib=8000, app="s") for name in ("s1", "s2")]
    live.start(
        hami_node("n1"), *served, objects.budget("s", {"app": "s"}, 1), resident("b", 20, card=1), urgent()
    )
    live.check(evicted=["b"])


def test_room_that_was_on_its_way_before_the_start_is_awaited(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.add(
        hami_node("n1", 1), hami_node("n2", 1), resident("t", 200, mib=12000), resident("a", 10, node="n2")
    )
    live.delete("t", grace=600)
    live.start(urgent(mib=8000))
    live.wait_until_refused("p", "room is held on n1; waiting for terminating pods to exit")
    live.kubelet.end("t")
    assert live.node_of("p") == "n1"
    live.check()


def test_equals_and_pods_that_never_preempt_evict_nobody(live: Live) -> None:
    polite = pod("polite", mib=4000, spec={"priorityClassName": "polite"})
    live.start(hami_node("n1", 1), resident("a", 10), objects.priority_class("polite", 100, preempts=False))
    live.add(pod("p", mib=4000, priority=10), polite)
    live.wait_until_refused("p")
    live.wait_until_refused("polite", "preemptionPolicy")
    for _ in range(10):
        assert not live.filter("p", "n1")
    assert live.server.reservations() == []
    live.check(pending=["p", "polite"])


def test_init_containers_are_not_added_up(live: Live) -> None:
    p = pod("p", mib=6000)
    p["spec"]["initContainers"] = [objects.container(f"init-{index}", mib=10000) for index in range(3)]
    live.kubelet.hold_starts()
    live.start(hami_node("n1", 1), p)
    live.wait_until("p", "bound", lambda body: body["spec"].get("nodeName"))
    live.add(pod("q", mib=10000))
    live.wait_until_refused("q")
    live.kubelet.resume_starts()
    live.check()


def test_units_and_reasons_that_people_can_read(live: Live) -> None:
    def asking(name: str, memory: str) -> Json:
        body = pod(name, gpus=1)
        body["spec"]["containers"][0]["resources"]["limits"][objects.GPU_MEMORY] = memory
        return body

    full = [resident(f"a{index}", 10, node=f"n{index}", mib=14000 - index) for index in range(3)]
    live.start(*(hami_node(f"n{index}", 1) for index in range(3)), *full, plain_node("cpu-only"))
    live.add(asking("bytes", "4Gi"), asking("large", "4k"), asking("small", "2k"))
    live.wait_until_refused("bytes", "MiB")
    # The scheduler counts equal reasons, so the three nodes must give the same.
    reason = live.wait_until_refused("large", "0/4 nodes are available: 1 ")
    assert "1 has no GPU, 3 not enough free memory on its cards" in reason
    live.check(pending=["bytes", "large"])


def test_two_preemptors_faster_than_the_watch_share_no_victim(live: Live) -> None:
    """The server sees neither of them, nor any eviction, until both have their plans."""
    tap = live.tap()
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 3), *(resident(name, 10 + card, card=card) for card, name in enumerate("abc")))
    lag = tap.delay("^EVENT /api/v1/pods")
    live.add(urgent("p", mib=8000), urgent("q", mib=8000), urgent("r"))
    for name in "pqr":
        live.wait_until_refused(name, "room is held")
    live.wait_until_terminating("a", "b")
    lag.lift()
    live.kubelet.termination_delay = 0
    assert [cards_of(live, name) for name in "pqr"] == [[card_id("n1", card)] for card in (0, 0, 1)]
    live.check(evicted=["a", "b"])


def test_two_plans_never_spend_the_same_allowance(live: Live) -> None:
    """No controller runs, so the budget goes on showing its one allowed disruption."""
    served = [resident(f"s{card}", 10 + card, card=card, app="s") for card in range(2)]
    live.start(hami_node("n1", 3), *served, resident("b", 20, card=2), objects.budget("s", {"app": "s"}, 1))
    live.add(urgent("p"), urgent("q"))
    live.check(evicted=["s0", "b"])


def test_higher_priority_takes_a_hold_over_instead_of_evicting(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(hami_node("n1"), resident("a", 10), resident("x", 150, card=1), urgent())
    live.wait_until_terminating("a")
    live.add(pod("q", mib=16000, priority=200))
    live.wait_until_nominated("q")
    live.kubelet.end("a")
    live.check(evicted=["a"], pending=["p"])


def test_nobody_is_evicted_while_a_node_outside_the_sample_has_room(live: Live) -> None:
    """Each cycle offers 100 of the 210 nodes, so at least one of the free nodes is not in the first."""
    free = (0, 70, 140, 209)
    live.add(*(hami_node(f"n{index:03}", 1) for index in range(210)))
    # Only a few may be victims: that is enough to tempt it, and pods are slow to create.
    victims = [resident(f"v{index}", 10, node=f"n{index:03}") for index in range(5, 210, 10)]
    for index in set(range(210)) - {*free, *range(5, 210, 10)}:
        live.annotate_node(f"n{index:03}", "hami.io/device-cordon", card_id(f"n{index:03}", 0))
    live.start(*victims, scheduler={"percentageOfNodesToScore": 10})
    # With a constraint that only the scheduler can check, only offered nodes count.
    disk = {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0, "readOnly": True}
    volumes = [{"name": "data", "iscsi": disk}]
    for name in ("plain-0", "disk-0", "plain-1", "disk-1"):
        live.add(urgent(name, volumes=volumes) if "disk" in name else urgent(name))
        live.node_of(name)
    live.check()
    live.add(urgent("last", volumes=volumes))
    live.check(evicted=[f"v{int(live.node_of('last')[1:])}"])


def two_zones() -> list[Json]:
    return [hami_node("n1", 1, labels={ZONE: "a"}), hami_node("n2", 1, labels={ZONE: "b"})]


@pytest.mark.parametrize("whose", ["own", "other's"])
def test_anti_affinity_rules_out_the_cheapest_node(live: Live, whose: str) -> None:
    db, p = resident("db", 200, mib=0), urgent()
    p["metadata"]["labels"]["app"] = "p"
    (p if whose == "own" else db)["spec"]["affinity"] = apart_from("db" if whose == "own" else "p", ZONE)
    live.start(*two_zones(), db, resident("a", 10), resident("b", 20, node="n2"), p)
    assert live.node_of("p") == "n2"
    live.check(evicted=["b"])


def test_volume_ties_the_preemptor_to_a_full_zone(live: Live) -> None:
    size, modes = {"storage": "1Gi"}, ["ReadWriteOnce"]
    in_zone = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "disk"},
        "spec": {
            "capacity": size,
            "accessModes": modes,
            "local": {"path": "/disk"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [in_zone]}},
        },
    }
    bound = {"pv.kubernetes.io/bind-completed": "yes"}
    claim = {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "default", "annotations": bound},
        "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": "disk"},
        "status": {"phase": "Bound"},
    }
    live.start(*two_zones(), volume, claim, resident("a", 10))
    live.add(urgent(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    assert live.node_of("p") == "n1"
    live.check(evicted=["a"])


@pytest.mark.parametrize("mishap", ["card fails", "node is drained", "node is deleted"])
def test_held_room_that_is_lost_leads_to_a_new_plan(live: Live, mishap: str) -> None:
    live.kubelet.termination_delay = None
    live.start(*two_zones(), resident("a", 10), resident("b", 20, node="n2"), urgent())
    live.wait_until_terminating("a")
    if mishap == "card fails":
        failed = objects.annotations_of(hami_node("n1", 1, unhealthy=[0]))
        live.annotate_node("n1", objects.HAMI_REGISTER, failed[objects.HAMI_REGISTER])
    elif mishap == "node is drained":
        live.cordon("n1")
    else:
        live.api.delete(NODES, "n1")
    live.wait_until_terminating("b")
    live.kubelet.termination_delay = 0
    assert live.node_of("p") == "n2"
    live.check(evicted=["a", "b"])


def test_node_with_room_that_the_scheduler_declines_is_ruled_out(live: Live) -> None:
    """Only the scheduler's own config keeps pods off n2."""
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
    added = {
        "addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    }
    profile = {"schedulerName": "cardroom", "pluginConfig": [{"name": "NodeAffinity", "args": added}]}
    config = {"placement": {"declineGrace": "500ms"}}
    live.start(*two_zones(), resident("a", 10), urgent(), config=config, scheduler={"profiles": [profile]})
    assert live.node_of("p") == "n1"
    live.wait_for_log("the scheduler declines n2")
    live.check(evicted=["a"])


def test_waiting_pod_is_woken_when_room_appears(live: Live) -> None:
    """To the scheduler, a card that recovers is only an annotation. The server that refused it is gone."""
    live.start(hami_node("n1", 2, unhealthy=[1]), resident("x", 200), urgent())
    live.wait_until_refused("p")
    live.restart_server()
    live.annotate_node(
        "n1", objects.HAMI_REGISTER, objects.annotations_of(hami_node("n1"))[objects.HAMI_REGISTER]
    )
    assert cards_of(live, "p") == [card_id("n1", 1)]
    live.check()


@pytest.mark.parametrize(("resource", "limit"), [(objects.GPU_MEMORY, "20000"), (objects.GPU_CORES, "80")])
def test_nobody_is_evicted_for_a_pod_that_its_quota_refuses(live: Live, resource: str, limit: str) -> None:
    quota = {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "gpus", "namespace": "team"},
        "spec": {"hard": {f"limits.{resource}": limit}},
    }
    own = running(pod("own", mib=16000, cores=50, priority=200, namespace="team"), "n1", [1])
    live.start(hami_node("n1"), resident("a", 10), own, quota)
    live.add(pod("p", mib=8000, cores=50, priority=100, namespace="team"))
    live.wait_until_refused("p", "quota")
    live.check(pending=["p"])
    live.api.delete(QUOTAS, "gpus", "team")
    live.check(evicted=["a"])


def test_preemptor_backs_off_when_its_cpu_keeps_being_taken(live: Live) -> None:
    """Another scheduler respects no nomination. Its pods are of a higher priority, so no plan undoes that."""
    live.kubelet.termination_delay = None
    for index in (1, 2, 3):
        live.add(
            hami_node(f"n{index}", 1, cpu="8"), resident(f"v{index}", 10 * index, node=f"n{index}", cpu="4")
        )
    live.start(urgent(cpu="4"), config={"preemption": {"backoff": "10m"}})
    for index in (1, 2):
        live.wait_until_terminating(f"v{index}")
        live.add(resident(f"thief{index}", 200, node=f"n{index}", mib=0, cpu="6"))
        live.kubelet.end(f"v{index}")
    live.wait_until_refused("p", "backing off")
    live.check(evicted=["v1", "v2"], pending=["p"])


def test_workload_whose_pods_evict_and_then_fail_backs_off(live: Live) -> None:
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job-uid", "controller": True}
    live.start(hami_node("n1", 1), config={"preemption": {"backoff": "10m"}})
    for attempt in range(3):
        live.add(pod(f"v{attempt}", mib=16000, priority=10))
        live.node_of(f"v{attempt}")
        p = urgent(f"p{attempt}")
        p["metadata"]["ownerReferences"] = [owner]
        live.add(p)
        if attempt < 2:
            live.node_of(f"p{attempt}")
            live.kubelet.finish(f"p{attempt}", phase="Failed")
    live.wait_until_refused("p2", "backing off")
    live.check(evicted=["v0", "v1"], pending=["p2"])


def test_pods_without_a_gpu_are_left_to_the_scheduler(live: Live) -> None:
    """Without managedResources every pod reaches the shim."""
    live.kubelet.termination_delay = None
    live.add(hami_node("n1", 1, cpu="8"), resident("low", 10, mib=0, cpu="6"))
    live.start_server()
    live.start_scheduler({"managedResources": []})
    live.server.process.kill()
    live.add(urgent(mib=0, cpu="4"))
    live.wait_until_terminating("low")
    live.restart_server()
    live.kubelet.end("low")
    assert live.node_of("p") == "n1"
    assert objects.annotations_of(live.pod("p")) == {}
    live.check(evicted=["low"])


def test_gpu_pod_is_not_bound_while_the_server_is_down_but_others_are(live: Live) -> None:
    live.start(hami_node("n1", 1))
    live.server.process.kill()
    live.add(urgent(), urgent("cpu-only", mib=0))
    live.wait_until_refused("p", live.server.address)
    live.check(pending=["p"])
    live.restart_server()
    live.check()
