"""Cardroom under a real vc-scheduler, with the example's config. harness/volcano.py says where it is."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Sequence

import pytest

import volcano_conversations as conversations
from harness import dialects, objects, random_cases
from harness.api import BUDGETS, NODES, PODS, Json, Kind, ignoring
from harness.control_plane import ControlPlane
from harness.evictions import moved, readable, told
from harness.kubelet import Kubelet
from harness.processes import Processes, path_from
from harness.programs import Shim, ctl, password_flag
from harness.volcano import CONTROLLER_MANAGER, SCHEDULER, Site, Tap, example_config, install_crds
from harness.volcano import start_vc_controllers, start_vc_scheduler
from harness.volcano_objects import GROUP_NAME, NUMBER, POD_GROUPS, gang, job, pod_group, queue
from harness.volcano_objects import policy, running_on, vgpu_node, vgpu_pod
from harness.waiting import wait_for

RANDOM_CASES = 30


class Volcano(Site):
    def __init__(
        self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet, starved_after: str = "0s"
    ) -> None:
        path_from(SCHEDULER)
        install_crds(cluster)
        config = processes.folder / "cardroom.yaml"
        config.write_text(f"placement: {{declineGrace: 1s, holdForStarvedAfter: {starved_after}}}")
        super().__init__(processes, cluster, kubelet, "--config", config)
        self.tap = Tap(self.shim)
        self.scheduler = start_vc_scheduler(processes, cluster, example_config(self.tap.address))

    def given(self, *bodies: Json) -> None:
        """Adds objects, and lets Volcano and Cardroom see them."""
        self.cluster.add(*bodies)
        self.tap.wait_rounds(2)

    def expect_preemption(self, victims: Sequence[str], starts: Sequence[str]) -> None:
        """Exactly these go, and nothing starts or is written until they are gone."""
        self.expect_victims(*victims)
        self.tap.wait_rounds(3)
        assert self.terminating() == set(victims)
        assert self.pending() >= set(starts) and self.leftovers() == set()
        self.end(*victims)
        self.expect_running(*starts)
        self.tap.wait_rounds(1)
        assert self.terminating() == set()

    def expect_nothing(self, pod: str, reason: str) -> None:
        """Volcano shows Cardroom's reason on the pod, and nobody goes."""
        wait_for(f"the reason {reason!r}", lambda: reason in json.dumps([c["reply"] for c in self.tap.calls]))
        self.tap.wait_rounds(10)
        assert self.terminating() == set() and pod in self.pending()
        assert self.server.reservations() == []

    def clear(self) -> None:
        for kind in (PODS, POD_GROUPS, BUDGETS, NODES):
            self.api.call("DELETE", kind.path("default"), {"gracePeriodSeconds": 0})
        self.tap.calls.clear()


@pytest.fixture
def volcano(
    processes: Processes, cluster: ControlPlane, kubelet: Kubelet, request: pytest.FixtureRequest
) -> Iterator[Volcano]:
    """Its parameter, if it has one, is placement.holdForStarvedAfter."""
    site = Volcano(processes, cluster, kubelet, getattr(request, "param", "0s"))
    with contextlib.closing(site.tap):
        yield site
        site.scheduler.kill()
    site.accept_swaps()


@pytest.fixture
def binds_in_order(monkeypatch: pytest.MonkeyPatch) -> None:
    """As docs/nodes.md advises for gangs of unlike members. Ask for it before `volcano`."""
    monkeypatch.setenv("BATCH_BIND_NUM", "1000")


def test_the_records_of_a_gang_name_the_cards_that_its_members_have(volcano: Volcano) -> None:
    volcano.given(vgpu_node("n1", 8), *gang("g", 16000, 10, 8))
    volcano.expect_running(*(f"g-{index}" for index in range(8)))
    volcano.accept_swaps()
    assert volcano.kubelet.violations == []


def test_password_in_the_url_is_sent_and_not_shown(volcano: Volcano, processes: Processes) -> None:
    password = "hidden-0123456789"
    volcano.scheduler.kill()
    shim = Shim(processes, volcano.server.address, password_flag(processes.folder, password))
    config = example_config(f"x:{password}@127.0.0.1:{shim.port}")
    volcano.scheduler = start_vc_scheduler(processes, volcano.cluster, config, "-v=3")
    volcano.cluster.add(vgpu_node("n1", 1), *job("a", 4000, 10))
    volcano.expect_running("a")
    shim.process.kill()
    volcano.cluster.add(*job("b", 4000, 10))
    volcano.scheduler.wait_for_output(r"Predicate failed .*x:\*\*\*@")
    assert password not in volcano.scheduler.output() + json.dumps(volcano.api.list(PODS))


@pytest.mark.parametrize("volcano", ["1s"], indirect=True)
def test_room_is_kept_for_a_starved_gang(volcano: Volcano) -> None:
    def batch(name: str) -> list[Json]:
        pod, group = job(name, 16000, 10)
        pod["spec"]["restartPolicy"] = "Never"
        return [pod, group]

    volcano.given(vgpu_node("n1", 2), *batch("first"))
    volcano.expect_running("first")
    volcano.given(*gang("g", 16000, 10, 2))
    created = str(volcano.api.get(PODS, "g-1", "default")["metadata"]["creationTimestamp"])
    wait_for("the next second", lambda: objects.timestamp() > created)
    volcano.given(*batch("second"))
    volcano.expect_running("second")
    volcano.server.process.wait_for_output("is kept for job default/g")
    volcano.kubelet.finish("first")
    volcano.given(*batch("third"))
    volcano.expect_nothing("third", "kept for")
    volcano.kubelet.finish("second")
    volcano.expect_running("g-0", "g-1")
    assert volcano.pending() == {"third"}


def test_a_high_job_takes_one_of_two_vgpus(volcano: Volcano) -> None:
    volcano.given(vgpu_node("n1", 1, slots=2), *job("low1", 4000, 10), *job("low2", 4000, 20))
    volcano.expect_running("low1", "low2")
    volcano.given(*job("high", 4000, 100))
    volcano.expect_preemption(["low1"], ["high"])
    volcano.given(job("low1", 4000, 10)[0])
    assert volcano.pending() == {"low1"}
    volcano.kubelet.finish("high")
    volcano.expect_running("low1")


def test_a_burst_gets_its_own_cards_after_the_first_pod_vanishes(volcano: Volcano) -> None:
    """The kubelet is behind, and the replicas share a PodGroup, as those of a Deployment do."""
    names = [f"p{index}" for index in range(6)]
    volcano.kubelet.hold_starts()
    volcano.given(vgpu_node("n1"), *(vgpu_pod(name, "all", 1000 + n) for n, name in enumerate(names)))
    volcano.given(pod_group("all"))
    wait_for("a pod to be bound", lambda: len(volcano.pending()) < len(names))
    volcano.tap.wait_rounds(3)
    (first,) = set(names) - volcano.pending()
    volcano.api.delete(PODS, first, grace=0)
    volcano.tap.wait_rounds(3)
    volcano.kubelet.resume_starts()
    volcano.expect_running(*(name for name in names if name != first))


def volcano_job(name: str, priority: int, replicas: int = 1, mib: int = 4000) -> Json:
    template = {"spec": {**vgpu_pod(name, "", mib, priority=priority)["spec"], "restartPolicy": "Never"}}
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "schedulerName": "volcano",
            "queue": "default",
            "minAvailable": replicas,
            "tasks": [
                {"name": "worker", "replicas": replicas, "minAvailable": replicas, "template": template}
            ],
            **objects.priority_fields(priority),
        },
    }


def test_real_jobs(volcano: Volcano, processes: Processes) -> None:
    path_from(CONTROLLER_MANAGER)
    install_crds(volcano.cluster, ["jobs", "commands"])
    start_vc_controllers(processes, volcano.cluster)
    volcano.given(vgpu_node("n1", 1, slots=2), volcano_job("low1", 10), volcano_job("low2", 20))
    volcano.expect_running("low1-worker-0", "low2-worker-0")
    first = volcano.api.get(PODS, "low1-worker-0")["metadata"]["uid"]
    volcano.given(volcano_job("high", 100))
    volcano.expect_preemption(["low1-worker-0"], ["high-worker-0"])
    volcano.api.wait_for(PODS, "low1-worker-0", "made again", lambda pod: pod["metadata"]["uid"] != first)
    volcano.tap.wait_rounds(3)
    assert volcano.pending() == {"low1-worker-0"}
    volcano.kubelet.finish("high-worker-0")
    volcano.expect_running("low1-worker-0")
    jobs = Kind("batch.volcano.sh/v1alpha1", "jobs")
    volcano.api.wait_for(jobs, "high", "completed", lambda j: j["status"]["state"]["phase"] == "Completed")

    # Members of one role that go to different nodes.
    volcano.given(
        vgpu_node("n2", 1),
        *job("a", 10000, 10, ("n2", 0)),
        vgpu_node("n3", 1),
        *job("b", 10000, 10, ("n3", 0)),
    )
    volcano.given(volcano_job("wide", 100, replicas=2, mib=14000))
    volcano.expect_preemption(["a", "b"], ["wide-worker-0", "wide-worker-1"])


def plain_job(name: str, priority: int, node: str = "") -> list[Json]:
    pod, group = job(name, 0, priority)
    pod["spec"]["containers"][0]["resources"]["limits"][objects.GPU] = "1"
    return [running_on(pod, node) if node else pod, group]


WEB = {"app": "web"}
PREEMPTIONS = {
    "preemption never fires": (
        [vgpu_node("n1"), *job("a", 16000, 10, ("n1", 0)), *job("b", 16000, 20, ("n1", 1))],
        job("p", 16000, 100),
        ["a"],
    ),
    "no card inventory": (
        [objects.plain_node("n1", 1), *plain_job("a", 10, "n1")],
        plain_job("p", 100),
        ["a"],
    ),
    "a blocker without a GPU": (
        [
            vgpu_node("n1", 1, cpu="8"),
            *job("a", 16000, 10, ("n1", 0), cpu="1"),
            *job("b", 0, 10, ("n1", 0), cpu="6"),
        ],
        job("p", 16000, 100, cpu="4"),
        ["a", "b"],
    ),
    "budget ignored": (
        [
            vgpu_node("n1"),
            objects.budget("web", WEB, 1),
            *job("s1", 8000, 10, ("n1", 0), labels=WEB),
            *job("s2", 8000, 10, ("n1", 0), labels=WEB),
            *job("b", 16000, 20, ("n1", 1)),
        ],
        job("p", 16000, 100),
        ["b"],
    ),
    "opted out, cooling down, or not Volcano's": (
        [
            vgpu_node("n1", 4),
            *job("a", 16000, 10, ("n1", 0), annotations={"volcano.sh/preemptable": "false"}),
            *job("b", 16000, 10, ("n1", 1), labels={"volcano.sh/cooldown-time": "1h"}),
            job("c", 16000, 10, ("n1", 2), spec={"schedulerName": "default-scheduler"})[0],
            *job("d", 16000, 20, ("n1", 3)),
        ],
        job("p", 16000, 100),
        ["d"],
    ),
    "the job's priority counts, not the pod's": (
        [
            vgpu_node("n1"),
            running_on(vgpu_pod("a", "a", 16000, priority=10), "n1", [0]),
            pod_group("a", priority=200),
            running_on(vgpu_pod("b", "b", 16000, priority=200), "n1", [1]),
            pod_group("b", priority=20),
        ],
        job("p", 16000, 100),
        ["b"],
    ),
    "a victim that Volcano never offers": (
        [vgpu_node("n1"), job("a", 16000, 10, ("n1", 0))[0], *job("b", 16000, 20, ("n1", 1))],
        job("p", 16000, 100),
        ["b"],
    ),
    "a node that its affinity rules out": (
        [
            vgpu_node("n1", 1, labels={"zone": "1"}),
            vgpu_node("n2", 1, labels={"zone": "2"}),
            *job("a", 16000, 10, ("n1", 0)),
            *job("b", 16000, 20, ("n2", 0)),
            *job("store", 0, 200, ("n2", 0), labels=WEB),
        ],
        job(
            "p",
            16000,
            100,
            spec={
                "affinity": {
                    "podAffinity": {
                        "requiredDuringSchedulingIgnoredDuringExecution": [
                            {"labelSelector": {"matchLabels": WEB}, "topologyKey": "zone"}
                        ]
                    }
                }
            },
        ),
        ["b"],
    ),
    "a queue at its capability, beside free cards": (
        [
            queue("small", capability={NUMBER: "2"}),
            vgpu_node("n1"),
            vgpu_node("n2"),
            *job("a", 4000, 20, ("n1", 0), queue="small"),
            *job("b", 4000, 10, ("n2", 0), queue="small"),
        ],
        job("p", 4000, 100, queue="small"),
        ["b"],
    ),
}


@pytest.mark.parametrize("case", PREEMPTIONS)
def test_the_right_victims_go(volcano: Volcano, case: str) -> None:
    running, pending, victims = PREEMPTIONS[case]
    volcano.given(*running)
    volcano.given(*pending)
    if "capability" in case:
        # Volcano counts a terminating pod out of its queue, and the card is free already.
        volcano.expect_running("p")
        assert volcano.terminating() == set(victims)
        return
    volcano.expect_preemption(victims, ["p"])
    if case == "no card inventory":
        assert not any("vgpu" in key for key in objects.annotations_of(volcano.api.get(PODS, "p")))


def in_mib(amount: str) -> list[Json]:
    pod, group = job("p", 1, 0)
    pod["spec"]["containers"][0]["resources"]["limits"]["volcano.sh/vgpu-memory"] = amount
    return [pod, group]


REFUSALS = {
    "equals evict each other": (
        [vgpu_node("n1", 1), *job("a", 16000, 10, ("n1", 0))],
        job("p", 4000, 10),
        "would not make room",
    ),
    "a gang that cannot complete": (
        [
            *(vgpu_node(name, 1) for name in ("n1", "n2", "n3")),
            *job("a", 16000, 10, ("n1", 0)),
            *job("b", 16000, 10, ("n2", 0)),
            *job("x", 16000, 200, ("n3", 0)),
        ],
        gang("p", 16000, 100, 3),
        "2 of 3",
    ),
    "units: 4Gi": ([vgpu_node("n1", 1)], in_mib("4Gi"), "MiB"),
    "units: 4k": ([vgpu_node("n1", 1), *job("a", 14000, 0, ("n1", 0))], in_mib("4k"), "memory"),
    "a queue that would refuse it anyway": (
        [
            queue("small", capability={"volcano.sh/vgpu-memory": "12000"}),
            vgpu_node("n1", 1),
            *job("a", 10000, 10, ("n1", 0), queue="small"),
        ],
        job("p", 14000, 100, queue="small"),
        "capability",
    ),
    "a closed queue": (
        [queue("shut", "Closed"), vgpu_node("n1", 1), *job("a", 16000, 10, ("n1", 0), queue="shut")],
        job("p", 16000, 100, queue="shut"),
        "is Closed",
    ),
    "another queue that is not reclaimable": (
        [
            queue("other", reclaimable=False),
            vgpu_node("n1"),
            *gang("a", 16000, 10, [("n1", 0), ("n1", 1)], queue="other"),
        ],
        job("p", 16000, 100),
        "would not make room",
    ),
    "a policy of Never": (
        [policy(mode="Never"), vgpu_node("n1", 1), *job("a", 16000, 10, ("n1", 0))],
        job("p", 16000, 100),
        "PreemptionPolicy rules",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_nobody_goes(volcano: Volcano, case: str) -> None:
    running, pending, reason = REFUSALS[case]
    volcano.given(*running)
    volcano.given(*pending)
    volcano.expect_nothing(pending[0]["metadata"]["name"], reason)


def test_2k_is_2000_mib(volcano: Volcano) -> None:
    volcano.given(vgpu_node("n1", 1), *job("a", 14000, 0, ("n1", 0)), *in_mib("2k"))
    volcano.expect_running("p")


def test_room_on_its_way_is_waited_for_also_after_a_restart(volcano: Volcano) -> None:
    volcano.given(
        vgpu_node("n1", 1),
        vgpu_node("n2", 1),
        *job("t", 12000, 200, ("n1", 0)),
        *job("a", 16000, 10, ("n2", 0)),
    )
    volcano.server.process.kill()
    volcano.api.delete(PODS, "t")
    volcano.given(*job("p", 8000, 100))
    volcano.server.process.start()
    volcano.shim.wait_until_ready()
    wait_for("a hold", volcano.server.reservations)
    volcano.expect_preemption(["t"], ["p"])
    assert volcano.api.get(PODS, "p")["spec"]["nodeName"] == "n1"


def test_of_three_that_race_for_two_places_two_start(volcano: Volcano) -> None:
    volcano.given(*job("p", 8000, 10), *job("q", 8000, 10), *job("r", 8000, 10))
    volcano.given(vgpu_node("n1", 1))
    wait_for("two to be bound", lambda: len(volcano.pending()) == 1)
    volcano.expect_running(*({"p", "q", "r"} - volcano.pending()))
    volcano.tap.wait_rounds(3)
    assert len(volcano.pending()) == 1 and volcano.leftovers() == set()


def test_the_replacement_does_not_take_the_room_even_across_a_restart(volcano: Volcano) -> None:
    volcano.given(vgpu_node("n1"), *job("a", 10000, 10, ("n1", 0)), *job("x", 12000, 200, ("n1", 1)))
    volcano.given(*job("p", 10000, 100))
    volcano.expect_victims("a")
    volcano.server.process.kill()
    volcano.server.process.start()
    volcano.shim.wait_until_ready()
    volcano.given(*job("a2", 6000, 10))
    volcano.expect_preemption(["a"], ["p"])
    volcano.given(*job("a3", 10000, 10))
    assert "a3" in volcano.pending()


def test_a_new_pod_of_a_deleted_ones_name_is_placed(volcano: Volcano) -> None:
    volcano.given(vgpu_node("n1", 1), *job("a", 16000, 10, ("n1", 0)))
    volcano.server.process.pause()
    volcano.end("a")
    volcano.cluster.add(job("a", 16000, 10)[0])
    volcano.server.process.resume()
    volcano.expect_running("a")


def test_urgent_jobs_that_come_together_get_a_victim_each(volcano: Volcano) -> None:
    names = [f"n{i}" for i in range(5)]
    volcano.given(*(body for n in names for body in (vgpu_node(n, 1), *job(f"low-{n}", 16000, 10, (n, 0)))))
    volcano.given(*(body for n in names for body in job(f"p-{n}", 16000, 100)))
    volcano.expect_preemption([f"low-{n}" for n in names], [f"p-{n}" for n in names])


def test_a_plan_waits_for_approval(volcano: Volcano) -> None:
    volcano.given(policy(mode="OnApproval"), vgpu_node("n1", 1), *job("a", 16000, 10, ("n1", 0)))
    volcano.given(*job("p", 16000, 100))
    volcano.expect_nothing("p", "awaits approval")
    (plan,) = volcano.server.call("Cluster/ListPlans", {})["plans"]
    assert ctl("approve", plan["id"], "--server", volcano.server.address).code == 0
    volcano.expect_preemption(["a"], ["p"])


def test_reclaim_takes_the_cheapest_of_a_queue_beyond_its_share(volcano: Volcano) -> None:
    """Each queue deserves half. Priority is no bar between queues."""
    volcano.given(
        queue("other"),
        vgpu_node("n1", 1),
        vgpu_node("n2", 1),
        *job("a", 16000, 300, ("n1", 0), queue="other"),
        *job("b", 16000, 200, ("n2", 0), queue="other"),
    )
    volcano.given(*job("p", 16000, 10))
    volcano.expect_preemption(["b"], ["p"])
    message = told(volcano.api, "default", "b")
    assert "reclaiming its share regardless of priority" in message and "pods that Volcano offered" in message
    volcano.given(*job("q", 16000, 10))
    volcano.tap.wait_rounds(10)
    assert volcano.terminating() == set()


def test_tenants_learn_why_but_not_of_each_other(volcano: Volcano) -> None:
    victim, group = moved("lab", *job("secret-batch", 16000, 10, ("n1", 0)))
    volcano.given(policy(mode="OnApproval"), vgpu_node("n1", 1), objects.owned_by(victim, "Job"), group)
    volcano.given(*job("hidden-pod", 16000, 100))
    volcano.expect_nothing("hidden-pod", "evicts pods of other namespaces")
    (plan,) = volcano.server.call("Cluster/ListPlans", {})["plans"]
    assert ctl("approve", plan["id"], "--server", volcano.server.address).code == 0
    volcano.expect_victims("secret-batch")
    for name, reason in (("secret-batch", "Preempted"), ("owner", "PodsPreempted")):
        assert "proven cheapest" in told(volcano.api, "lab", name, reason)
    assert "hidden" not in readable(volcano.api, "lab") and "secret-" not in readable(volcano.api, "default")


def test_a_gang_reclaims_and_its_victim_gang_goes_whole(volcano: Volcano) -> None:
    names = ["n1", "n2", "n3", "n4"]
    volcano.given(
        queue("other"),
        *(vgpu_node(name, 1) for name in names),
        *gang("low", 16000, 10, [(name, 0) for name in names[:3]], queue="other"),
        *job("x", 16000, 200, ("n4", 0), queue="other"),
    )
    volcano.given(*gang("p", 16000, 10, 2))
    volcano.expect_preemption(["low-0", "low-1", "low-2"], ["p-0", "p-1"])


def test_a_failed_bind_leaves_no_allocation(volcano: Volcano) -> None:
    admission = "admissionregistration.k8s.io/v1"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"]}
    refusal = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
    binding = {"policyName": "no-binds", "validationActions": ["Deny"]}
    for kind, spec in (("ValidatingAdmissionPolicy", refusal), ("ValidatingAdmissionPolicyBinding", binding)):
        volcano.cluster.add(
            {"apiVersion": admission, "kind": kind, "metadata": {"name": "no-binds"}, "spec": spec}
        )
    volcano.given(objects.pod("probe"))

    def refuses() -> bool:
        with ignoring(403, 422):
            body = {"metadata": {"name": "probe"}, "target": {"kind": "Node", "name": "n1"}}
            volcano.api.call("POST", PODS.path("default", "probe", "binding") + "?dryRun=All", body)
            return False
        return True

    wait_for("binds to be refused", refuses)
    volcano.given(vgpu_node("n1", 1), *job("p", 8000, 10))
    wait_for(
        "a second attempt", lambda: sum(conversations.accepts(call, 2) for call in volcano.tap.calls) >= 2
    )
    # With no node left that the pod fits, nothing writes the allocation again.
    volcano.api.patch(NODES, "n1", {"metadata": {"labels": {"cardroom.io/dialect": "none"}}})
    wait_for(
        "the allocation to be removed", lambda: not volcano.server.reservations() and not volcano.leftovers()
    )
    volcano.api.delete(Kind(admission, "validatingadmissionpolicybindings", namespaced=False), "no-binds")
    volcano.api.patch(NODES, "n1", {"metadata": {"labels": {"cardroom.io/dialect": None}}})
    volcano.expect_running("p")


def as_jobs(build: Callable[[dialects.Dialect, random_cases.Join], list[Json]]) -> list[Json]:
    """Each pod gets a PodGroup, which comes after it."""
    minimums: dict[str, int] = {}

    def join(name: str, minimum: int, pods: Sequence[Json]) -> list[Json]:
        minimums[name] = minimum
        for pod in pods:
            pod["metadata"]["annotations"][GROUP_NAME] = name
        return []

    bodies = build(dialects.VOLCANO, join)
    groups = {}
    for pod in (body for body in bodies if body["kind"] == "Pod"):
        pod["spec"]["schedulerName"] = "volcano"
        name = pod["metadata"]["annotations"].setdefault(GROUP_NAME, pod["metadata"]["name"])
        groups[name] = pod_group(name, minimums.get(name, 1), priority=pod["spec"]["priority"])
    return [*map(dialects.unstored, bodies), *groups.values()]


@pytest.mark.parametrize("as_gang", [False, True], ids=["pods", "gangs"])
@pytest.mark.usefixtures("binds_in_order")
def test_random_jobs_start_with_the_cheapest_victims(volcano: Volcano, as_gang: bool) -> None:
    for seed in range(RANDOM_CASES):
        case = random_cases.random_case(seed, gang=as_gang)
        volcano.clear()
        volcano.given(*as_jobs(case.running_objects))
        volcano.kubelet.termination_delay = 0
        volcano.cluster.add(*as_jobs(case.pending_objects))

        def running() -> set[str]:
            return {
                p["metadata"]["name"] for p in volcano.api.list(PODS) if p["status"]["phase"] == "Running"
            }

        wanted = {pod.name for pod in case.pending}
        wait_for(
            f"{case} of seed {seed} to start",
            lambda: len(running() & wanted) >= case.needed,
            describe=running,
        )
        volcano.tap.wait_rounds(1)
        evicted = {pod.name for pod in case.running} - (running() - volcano.terminating())
        assert case.cost_of(evicted) == case.cheapest(), f"seed {seed}: {evicted} of {case}"
        volcano.accept_swaps()
        assert volcano.kubelet.violations == [], f"seed {seed}"


def rounds_of(calls: Sequence[Json]) -> list[conversations.Round]:
    ends = [index + 1 for index, call in enumerate(calls) if call["verb"] == "close"]
    return [list(calls[start:end]) for start, end in zip([0, *ends], ends)]


@pytest.mark.parametrize("name", conversations.SITUATIONS)
def test_conversation(volcano: Volcano, name: str) -> None:
    situation = conversations.SITUATIONS[name]
    volcano.given(*situation.running)
    volcano.given(*situation.pending)
    uids = {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in volcano.api.list(PODS)}

    def first_round_with(*statuses: int) -> conversations.Round:
        def accepts(calls: conversations.Round) -> bool:
            return any(conversations.accepts(call, status) for call in calls for status in statuses)

        return wait_for("a placement", lambda: [r for r in rounds_of(volcano.tap.calls) if accepts(r)])[0]

    rounds = [first_round_with(2, 4)]
    volcano.expect_victims(*situation.victims)
    volcano.tap.wait_rounds(5)
    assert volcano.terminating() == set(situation.victims)
    if situation.starts:
        rounds.append(rounds_of(volcano.tap.calls)[-1])
        # Volcano must not see some victims gone and others not.
        volcano.scheduler.pause()
        volcano.end(*situation.victims)
        volcano.scheduler.resume()
        volcano.expect_running(*situation.starts)
        volcano.tap.wait_rounds(1)
        rounds.append(
            [
                calls
                for calls in rounds_of(volcano.tap.calls)
                if any(conversations.accepts(c, 2) for c in calls)
            ][-1]
        )
    else:
        # Between two rounds, since it tries again in each.
        seen: list[set[str]] = []
        volcano.tap.before = lambda verb, _: seen.append(volcano.leftovers()) if verb == "close" else None
        volcano.tap.wait_rounds(2)
        assert seen and not any(seen)
    if release := os.environ.get("CARDROOM_RECORD"):
        conversations.save(conversations.path_of(name, release), rounds, uids)
