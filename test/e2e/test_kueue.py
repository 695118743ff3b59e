"""examples/kueue below the real Kueue. Skipped unless harness/kueue.py is told where it is."""

from collections.abc import Sequence

import pytest

from harness import kueue, objects
from harness.api import EVENTS, NODES, PODS, ApiError, Json, Kind
from harness.controllers import start_only
from harness.device_plugins import quantity
from harness.hami_plugin import over_committed
from harness.live import Live, hold_of, is_terminating, refusal_of, resident
from harness.objects import GPU, GPU_MEMORY, condition, holds
from harness.processes import Processes
from harness.waiting import wait_for

JOBS = Kind("batch/v1", "jobs")
CLUSTER_QUEUES = Kind(kueue.WORKLOADS.api_version, "clusterqueues", namespaced=False)
QUEUE = {"kueue.x-k8s.io/queue-name": "gpus"}
TOTAL = "nvidia.com/total-gpumem"


def job(name: str, team: str, mib: int, *, cards: int = 1, priority: int = 0) -> Json:
    """The example's first, with other amounts."""
    body = kueue.example("jobs")[0]
    body["metadata"] |= {"name": name, "namespace": team}
    spec = body["spec"]["template"]["spec"]
    spec["containers"][0]["resources"]["limits"] = {GPU: cards, GPU_MEMORY: mib}
    spec |= objects.priority_fields(priority)
    return body


class Site:
    """The example's cluster of four cards. Jobs are known by their name alone."""

    def __init__(self, live: Live, processes: Processes, pods_ready_within: str = "") -> None:
        self.live, self.api = live, live.api
        (settings,) = kueue.example("configuration")
        if pods_ready_within:
            settings["waitForPodsReady"]["timeout"] = pods_ready_within
        kueue.start(processes, live.cluster, settings)
        start_only(processes, live.cluster, ["job"])
        live.start(objects.hami_node("n1", 4))
        for body in [*kueue.example("queues"), *kueue.example("guard")]:
            if body["kind"] != "Namespace" or not self.api.find(Kind.of(body), body["metadata"]["name"]):
                live.add(body)

    def pods(self, name: str) -> list[Json]:
        """Those that have not ended and are not terminating."""
        pods = self.api.list(PODS, labelSelector=f"job-name={name}")
        return [p for p in pods if not is_terminating(p) and p["status"]["phase"] in ("Pending", "Running")]

    def running(self, name: str, count: int = 1) -> set[str]:
        """The UIDs of its pods, once so many run."""

        def uids() -> set[str]:
            found = {pod["metadata"]["uid"] for pod in self.pods(name) if pod["status"]["phase"] == "Running"}
            return found if len(found) == count else set()

        return wait_for(f"{name} to run", uids, describe=lambda: [self.workload(name), self.pods(name)])

    def run(self, *bodies: Json) -> list[set[str]]:
        """One after the other."""
        uids = []
        for body in bodies:
            self.live.add(body)
            uids.append(self.running(body["metadata"]["name"], body["spec"].get("parallelism", 1)))
        return uids

    def workload(self, name: str) -> Json:
        def owned() -> list[Json]:
            workloads = self.api.list(kueue.WORKLOADS)
            return [w for w in workloads if w["metadata"]["ownerReferences"][0]["name"] == name]

        return wait_for(f"the Workload of {name}", owned)[0]

    def wait_for_condition(self, name: str, kind: str, status: str = "True") -> Json:
        def found() -> Json:
            latest = condition(self.workload(name), kind) or {}
            return latest if latest.get("status") == status else {}

        return wait_for(f"{kind} of {name} to be {status}", found, describe=lambda: self.workload(name))

    def wait_until_refused(self, name: str, count: int = 1) -> None:
        wait_for(
            f"the pods of {name} to be refused",
            lambda: sum("nodes are available" in refusal_of(pod) for pod in self.pods(name)) == count,
            describe=lambda: self.pods(name),
        )

    def check(self, *, evictions: int) -> None:
        """Cardroom has evicted so many pods, and no card is over-committed."""

        def told() -> Sequence[Json]:
            return self.api.list(EVENTS, fieldSelector="reason=Preempted,involvedObject.kind=Pod")

        wait_for("the events", lambda: len(told()) >= evictions)
        assert len(told()) == evictions and self.live.server.reservations() == []
        assert over_committed(self.api.get(NODES, "n1"), self.api.list(PODS)) == []


@pytest.fixture
def site(live: Live, processes: Processes) -> Site:
    return Site(live, processes)


def test_example_runs_and_is_charged_for_the_memory_of_its_cards(site: Site) -> None:
    site.run(*kueue.example("jobs"), job("wide", "vision", 4000, cards=2))
    for name, mib in (("tune", 8000), ("train", 32000), ("wide", 8000)):
        (assigned,) = site.workload(name)["status"]["admission"]["podSetAssignments"]
        assert {key: quantity(text) for key, text in assigned["resourceUsage"].items()} == {TOTAL: mib}
    site.check(evictions=0)

    uncharged = job("whole", "vision", 0)
    del uncharged["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"][GPU_MEMORY]
    for body in (uncharged, job("zero", "vision", 0), objects.pod("bare", gpus=1, namespace="speech")):
        with pytest.raises(ApiError, match="which Kueue charges"):
            site.live.add(body)


def test_what_kueue_holds_back_evicts_nobody(site: Site) -> None:
    """Both outrank the pods on the cards, and are larger than the quota."""
    low = [resident(f"low{card}", 1, card=card) for card in range(4)]
    site.live.add(*low, job("suspended", "vision", 16000, cards=5, priority=100))
    gated = objects.pod("gated", mib=16000, priority=100, namespace="speech", labels=QUEUE)
    gated["spec"]["containers"][0]["resources"]["limits"]["cpu"] = "1"
    site.api.patch(CLUSTER_QUEUES, "speech", {"spec": {"stopPolicy": "Hold"}})
    site.api.wait_for(
        CLUSTER_QUEUES, "speech", "stopped", lambda queue: "Stopped" in str(queue.get("status"))
    )
    site.live.add(gated)
    for name in ("suspended", "gated"):
        site.wait_for_condition(name, "QuotaReserved", "False")
    assert site.api.get(JOBS, "suspended", "vision")["spec"]["suspend"] and site.pods("suspended") == []
    # A server that starts examines every pending pod.
    site.live.restart_server()
    assert "kueue.x-k8s.io/admission" in site.live.ctl("explain", "speech/gated").out
    site.live.check(pending=["gated"])

    site.api.patch(CLUSTER_QUEUES, "speech", {"spec": {"stopPolicy": "None"}})
    site.live.node_of("gated")
    site.check(evictions=1)


def test_kueue_reclaims_quota_and_cardroom_waits_for_that_room(site: Site) -> None:
    """The claimant outranks every pod, and Kueue's victim is slow to exit."""
    site.live.kubelet.termination_delay = None
    site.run(*(job(f"v{index}", "vision", 16000) for index in range(4)))
    site.live.add(job("s", "speech", 16000, priority=100))
    (leaving,) = wait_for("a victim", lambda: list(filter(is_terminating, site.api.list(PODS))))
    victim = leaving["metadata"]["labels"]["job-name"]
    assert site.wait_for_condition(victim, "Preempted")["reason"] == "InCohortReclamation"
    wait_for("a hold", lambda: any(map(hold_of, site.pods("s"))), describe=lambda: site.workload("s"))
    site.live.kubelet.end(leaving["metadata"]["name"], "vision")
    site.running("s")
    assert sum(len(site.pods(f"v{index}")) for index in range(4)) == 3
    site.check(evictions=0)


def fragment(site: Site) -> list[set[str]]:
    """No card has 16,000 MiB free, although the quota has. v0 is the cheapest."""
    return site.run(*(job(f"v{index}", "vision", 9000 + 100 * index) for index in range(4)))


def test_cardroom_evicts_for_a_card_and_the_workload_keeps_its_quota(site: Site) -> None:
    before = fragment(site)
    site.wait_for_condition("v0", "PodsReady", "True")
    site.run(job("s", "speech", 16000, priority=100))
    site.wait_until_refused("v0")
    workload = site.workload("v0")
    assert holds(workload, "Admitted") and not condition(workload, "Evicted")
    assert site.wait_for_condition("v0", "PodsReady", "False")["reason"] == "WaitForRecovery"
    assert not site.api.get(JOBS, "v0", "vision")["status"].get("failed")
    assert [site.running(f"v{index}") for index in range(1, 4)] == before[1:]

    (winner,) = site.pods("s")
    site.live.kubelet.finish(winner["metadata"]["name"], "speech")
    assert site.running("v0") != before[0]
    site.check(evictions=1)


def test_admitted_job_that_fits_no_cards_starts_no_pod_and_is_queued_again(
    live: Live, processes: Processes
) -> None:
    """One of its two workers would fit."""
    site = Site(live, processes, pods_ready_within="8s")
    before = site.run(*(job(f"v{index}", "vision", 9000) for index in range(3)))
    live.add(kueue.example("jobs")[1])
    site.wait_until_refused("train", 2)
    assert site.wait_for_condition("train", "Evicted")["reason"] == "PodsReadyTimeout"
    site.wait_for_condition("train", "QuotaReserved", "False")
    assert not any("train" in pod for pod in live.kubelet.bound_at)
    assert [site.running(f"v{index}") for index in range(3)] == before
    site.check(evictions=0)
