"""What tenants are told about an eviction, and what they are not told about each other."""

import json
import re
import subprocess

import pytest

from harness.api import EVENTS, PODS, Json
from harness.control_plane import ControlPlane
from harness.evictions import audited, moved, readable, told
from harness.koordinator import annotated_gang
from harness.kubelet import Kubelet
from harness.live import HOLD, Live, deletion, hold_of, resident, urgent
from harness.objects import HAMI_ALLOCATED, budget, condition, hami_node, owned_by, pod, timestamp
from harness.processes import ROOT, Processes, tool
from harness.programs import ctl
from harness.replicas import metrics
from harness.volcano_objects import job, vgpu_node
from harness.waiting import TIMEOUT, wait_for
from test_volcano_protocol import PIPELINED, RELEASING, Caller

ORDER = "(by disruption budgets, then priority, then work lost)"
PROVEN = f"part of the proven cheapest way to do so {ORDER}."
FOR_OTHERS = "to make room for work in another namespace, which has a higher priority."


def secret(*bodies: Json) -> list[Json]:
    """Nothing that another namespace can read may contain the word "secret"."""
    return moved("secret-shop", *bodies)


def sweep(count: int, owner: Json = {}) -> list[Json]:
    """A gang that fills the cards of n1, and has worked for 90 minutes."""
    members = [resident(f"sweep-{card}", 10, card=card, app="sweep") for card in range(count)]
    annotated_gang("sweep", count, members)
    for member in members:
        member["status"]["startTime"] = timestamp(90 * 60)
        member["metadata"]["ownerReferences"] = [owner] if owner else []
    return moved("lab", *members)


def add_job(live: Live) -> Json:
    """Returns a reference to it."""
    template = {"spec": {**pod("any")["spec"], "restartPolicy": "Never"}}
    body: Json = {"apiVersion": "batch/v1", "kind": "Job"}
    metadata = {"name": "sweep", "namespace": "lab"}
    (created,) = live.cluster.add({**body, "metadata": metadata, "spec": {"template": template}})
    return {**body, "name": "sweep", "uid": created["metadata"]["uid"], "controller": True}


def test_gang_and_its_job_learn_why_but_not_for_whom(live: Live) -> None:
    live.kubelet.termination_delay = None
    names = [f"sweep-{card}" for card in range(5)]
    guard = budget("sweep-budget", {"app": "sweep"}, 1, namespace="lab")
    live.add(hami_node("n1", 5), *sweep(5, add_job(live)), guard)
    live.start_server("--metrics-listen", "127.0.0.1:0")
    live.start_scheduler()
    lost = 'cardroom_namespace_evictions_total{victim_namespace="lab"}'
    assert metrics(live.server)[lost] == 0
    live.add(*secret(urgent("secret-pod")))
    live.wait_until_terminating(*names)

    by = f"by pod {live.uid_of('secret-pod')} on node n1, {FOR_OTHERS}"
    rest = (
        f"{PROVEN} All of lab/sweep must go together. "
        "This exceeds the disruption budget lab/sweep-budget, but every way would have exceeded a budget."
    )
    expected = f"Preempted {by} With priority 10 and 1.5 GPU-hours at risk, this pod was {rest}"
    assert [told(live.api, "lab", name) for name in names] == 5 * [expected]
    assert (condition(live.pod("sweep-0"), "DisruptionTarget") or {})["message"] == f"cardroom: {expected}"
    assert condition(live.pod("sweep-0"), "cardroom.io/Victim")
    assert told(live.api, "secret-shop", "secret-pod", "Preempting") == (
        "evicts pods of other namespaces; no cheaper plan exists"
    )
    assert hold_of(live.pod("secret-pod"))["victims"]
    assert not re.search("sweep|lab/", readable(live.api, "secret-shop"))
    assert "secret" not in readable(live.api, "lab")

    for name in names:
        live.kubelet.end(name, "lab")
    live.check(evicted=names)
    on_job = told(live.api, "lab", "sweep", "PodsPreempted")
    assert on_job == (
        f"Pods sweep-0, sweep-1, sweep-2 and 2 more were preempted {by} "
        f"With priority 10 and 7.5 GPU-hours at risk, these pods were {rest}"
    )
    flags = [f"--kubeconfig={live.cluster.kubeconfig}", f"--cache-dir={live.cluster.folder / 'kubectl'}"]
    describe = [tool("kubectl"), *flags, "describe", "-n", "lab", "job/sweep"]
    assert on_job in subprocess.check_output(describe, text=True, timeout=TIMEOUT)

    # Operators are told everything.
    line = audited(live.server)["sweep-0"]
    assert (line["preemptor"]["name"], line["choice"], line["approved"]) == ("secret-pod", "proven", False)
    assert (line["victim"]["controller"], line["victim"]["gpuShare"]) == ("Job/sweep", 1)
    (program,) = re.findall(r"\| jq -Rnc '([^']+)'", (ROOT / "docs/operations.md").read_text())
    summary = subprocess.check_output(
        [tool("jq"), "-Rnc", program], input=live.server.process.output().encode()
    )
    assert json.loads(summary) == {"namespace": "lab", "evictions": 5, "gpuHours": 7.5}
    caused = 'cardroom_namespace_caused_{}_total{{preemptor_namespace="secret-shop"}}'
    series = [
        lost,
        lost.replace("evictions", "evicted_gpu_hours"),
        *map(caused.format, ("evictions", "gpu_hours")),
    ]
    first, second = metrics(live.server), metrics(live.server)
    assert [first[name] for name in series] == [5, 7.5, 0, 0]
    assert [second[name] for name in series] == [5, 7.5, 5, 7.5]


def test_preemptor_is_named_within_its_namespace_alone(live: Live) -> None:
    """The other victim claims that a node owns it, and the API server is slow to take events."""
    posting = live.tap().delay("^POST \\S+/events .*Preempted")
    stranger = owned_by(resident("stranger", 20, mib=8000), "Node")
    live.start(hami_node("n1", 1), *secret(resident("secret-batch", 10, mib=8000)), *moved("lab", stranger))
    live.add(*secret(urgent("secret-pod")))
    live.check(evicted=["secret-batch", "stranger"])
    posting.lift()

    assert told(live.api, "secret-shop", "secret-batch") == (
        f"Preempted by pod secret-shop/secret-pod ({live.uid_of('secret-pod')}) on node n1, "
        "to make room for it at a higher priority. "
        f"With priority 10 and 0 GPU-hours at risk, this pod was {PROVEN}"
    )
    assert told(live.api, "secret-shop", "secret-pod", "Preempting") == (
        "evicts secret-shop/secret-batch (priority 10, 0.5 cards); 0 GPU-hours at risk; "
        "also evicts pods of other namespaces; no cheaper plan exists"
    )
    assert told(live.api, "lab", "owner", "PodsPreempted").startswith("Pod stranger was preempted by pod ")
    (event,) = live.api.list(EVENTS, fieldSelector="reason=PodsPreempted")
    assert (event["metadata"]["namespace"], event["involvedObject"]["namespace"]) == ("lab", "lab")
    assert "secret" not in readable(live.api, "lab") and "stranger" not in readable(live.api, "secret-shop")


def test_approved_plan_is_explained_after_a_crash(live: Live) -> None:
    """The cheaper pod is slow to leave, and the first attempts to post the event fail."""
    live.kubelet.termination_delay = None
    marking = live.tap().fail("^PATCH .*DisruptionTarget", 503)
    posting = live.tap().fail("^POST \\S+/events .*Preempted", 503, takes_effect=True)
    slow = resident("secret-slow", 5, card=1)
    slow["spec"]["terminationGracePeriodSeconds"] = 7200
    victims = secret(resident("secret-batch", 10), slow)
    live.start(hami_node("n1"), *victims, urgent(), config={"preemption": {"mode": "OnApproval"}})
    live.wait_until_refused("p", "awaits approval: evicts pods of other namespaces; no cheaper plan")
    (plan,) = live.ctl("plans", "-o", "json").json()["plans"]
    assert "evicts secret-shop/secret-batch" in plan["decision"]["reason"]
    assert live.ctl("approve", plan["id"]).code == 0
    marking.wait_until_hit()
    live.server.process.kill()
    live.tap().wait_until_answered()
    marking.lift()
    live.restart_server()
    posting.wait_until_hit(2)
    posting.lift()

    assert told(live.api, "secret-shop", "secret-batch").endswith(
        f"the proven cheapest way that awaits no pod that is slow to exit {ORDER}. "
        "An operator approved the plan."
    )
    assert "secret" not in readable(live.api, "default")
    assert "gets room on n1 by evicting secret-shop/secret-batch" in live.ctl("watch", "--no-follow").out


@pytest.mark.parametrize("preemptor", ["runs", "is gone"])
def test_successor_that_finishes_a_gang_says_why(live: Live, preemptor: str) -> None:
    live.kubelet.termination_delay = None
    deleting = live.tap().fail(deletion("sweep-1"), 503)
    live.start(hami_node("n1"), *sweep(2), *secret(urgent("secret-pod")))
    deleting.wait_until_hit()
    live.wait_until_terminating("sweep-0")
    live.kubelet.end("sweep-0", "lab")
    live.node_of("secret-pod")
    live.server.process.kill()
    live.tap().wait_until_answered()
    deleting.lift()
    if preemptor == "is gone":
        live.delete("secret-pod")
    live.restart_server()

    message = told(live.api, "lab", "sweep-1")
    uid = live.uid_of("secret-pod")
    assert message.startswith(
        f"Preempted by pod {uid} on node n1, to make room for work in another namespace"
    )
    assert message.endswith(
        f"1.5 GPU-hours at risk, this pod was {PROVEN} All of lab/sweep must go together."
    )
    assert "secret" not in readable(live.api, "lab")
    known = ("secret-shop", "secret-pod", 100) if preemptor == "runs" else ("", "", None)
    line = wait_for("the audit line", lambda: audited(live.server).get("sweep-1"))["preemptor"]
    assert (line["uid"], line["namespace"], line["name"], line["priority"]) == (uid, *known)


def test_inherited_victim_is_not_told_that_it_was_the_cheapest(live: Live) -> None:
    marking = live.tap().fail("^PATCH .*DisruptionTarget", 503)
    live.start(hami_node("n1", 1), resident("a", 10), urgent())
    marking.wait_until_hit()
    live.add(pod("top", mib=16000, priority=200))
    live.wait_until("top", "held", hold_of)
    marking.lift()
    message = told(live.api, "default", "a")
    assert message.startswith("Preempted by pod default/top ")
    assert message.endswith("this pod was chosen for an earlier plan, whose room that pod took over.")


def test_names_that_an_older_release_stored_are_not_repeated(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(hami_node("n1", 1), *secret(resident("secret-batch", 10)), urgent())
    live.wait_until_terminating("secret-batch")
    live.server.process.kill()
    record = hold_of(live.pod("p")) | {"reason": "evicts secret-shop/secret-batch (priority 10, 1 card)"}
    del record["grounds"]
    stored = (condition(live.pod("p"), HOLD) or {}) | {"message": json.dumps(record)}
    live.api.patch(PODS, "p", {"status": {"conditions": [stored]}}, subresource="status", strategic=True)
    live.restart_server()
    live.wait_for_event("p", "Preempting: room is held for it from before a restart")
    assert "secret" not in readable(live.api, "default")


def test_refusals_name_no_pod_of_another_namespace(live: Live) -> None:
    """One has unknown cards on n1, and one keeps n2 locked."""
    doubted = resident("secret-doubted", 200)
    doubted["metadata"]["annotations"][HAMI_ALLOCATED] = "junk"
    live.kubelet.hold_starts()
    live.add(hami_node("n1", 1), hami_node("n2"), *secret(doubted, pod("secret-first", mib=16000)))
    members = [urgent(f"g{index}") for index in range(3)]
    annotated_gang("g", 3, members)
    live.add(
        *members,
        urgent("p"),
        pod("large", gpus=1, mib=16000, spec={"nodeSelector": {"kubernetes.io/hostname": "n1"}}),
    )
    live.start_server(config={"kubernetes": {"lockWait": "200ms"}})
    for name in ("large", "g0"):
        for verb in ("filter", "fit"):
            reply = live.shim.post(f"/extender/{verb}", {"Pod": live.pod(name), "NodeNames": ["n1"]})
            assert "the cards of a pod of another namespace are unknown" in json.dumps(reply), (name, verb)
    assert "the cards of secret-shop/secret-doubted" in " ".join(live.ctl("explain", "large").out.split())

    assert live.filter("secret-first", "n2") == ["n2"] and live.bind("secret-first", "n2") == ""
    assert live.filter("p", "n2") == ["n2"]
    refusal = live.bind("p", "n2")
    assert "locked by a pod of another namespace" in refusal and "secret" not in refusal
    assert "locked by pod secret-shop/secret-first" in live.ctl("watch", "--no-follow").out


def test_victims_of_volcano_are_told_once_they_go(
    processes: Processes, cluster: ControlPlane, kubelet: Kubelet
) -> None:
    """Volcano says nothing of b, which has no GPU."""
    a, b = job("a", 16000, 10, ("n1", 0), cpu="1"), job("b", 0, 10, ("n1", 0), cpu="6")
    site = Caller(
        processes, cluster, kubelet, vgpu_node("n1", 1, cpu="8"), *a, *b, *job("p", 16000, 100, cpu="4")
    )
    assert site.victims("p", "a", "b") == ["a", "b"]
    site.deallocate("a", RELEASING)
    assert site.allocate("p", PIPELINED, "n1") == ""
    site.api.delete(PODS, "b")
    site.close()
    assert PROVEN in told(site.api, "default", "b")
    assert wait_for("the audit line", lambda: audited(site.server).get("b"))
    assert not list(site.api.events("a"))
    site.api.delete(PODS, "a")
    assert PROVEN in told(site.api, "default", "a")
    watched = ctl("watch", "--no-follow", "--server", site.server.address).out
    assert watched.count("default/a (priority 10) was evicted from n1 by the scheduler to make room") == 1


def test_volcano_is_not_told_of_pods_of_other_namespaces(
    processes: Processes, cluster: ControlPlane, kubelet: Kubelet
) -> None:
    """It evicts a pod that the plan spares."""
    spared = secret(*job("secret-batch", 16000, 20, ("n1", 1)))
    site = Caller(
        processes,
        cluster,
        kubelet,
        vgpu_node("n1"),
        *spared,
        *job("a", 16000, 10, ("n1", 0)),
        *job("p", 16000, 100),
    )
    assert site.victims("p", "a") == ["a"]
    uid = site.api.get(PODS, "secret-batch", "secret-shop")["metadata"]["uid"]
    site.call("deallocate", {"task": {"UID": uid, "Status": RELEASING}})
    assert "evicting a pod of another namespace is no part of the plan" in site.allocate("p", PIPELINED, "n1")
