"""Under the real koord-scheduler. Skipped unless harness/koord_scheduler.py is told where it is."""

import contextlib
import json
from collections.abc import Iterator, Sequence

import pytest

from harness import koord_scheduler, koordinator, objects
from harness.api import BUDGETS, EVENTS, PODS, Json, Kind
from harness.api_tap import ApiTap
from harness.control_plane import ControlPlane
from harness.dialects import KOORDINATOR, stored
from harness.evictions import moved, readable, told
from harness.gangs import SPELLINGS, group
from harness.koordinator import (
    CORE,
    DEVICES,
    GANG,
    MEMORY,
    PERCENT,
    RATIO,
    SHARED,
    asking,
    minors_of,
)
from harness.kubelet import Kubelet
from harness.live import refusal_of
from harness.processes import Processes
from harness.programs import Shim, password_flag
from harness.random_cases import random_case
from harness.stack import Stack
from harness.waiting import wait_for

K = KOORDINATOR
POD_GROUPS = Kind("scheduling.sigs.k8s.io/v1alpha1", "podgroups")
ELASTIC_QUOTAS = Kind("scheduling.sigs.k8s.io/v1alpha1", "elasticquotas")


@pytest.fixture
def unstarted(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> Iterator[Stack]:
    koord_scheduler.install(cluster)
    with contextlib.closing(Stack(processes, cluster, kubelet, koord_scheduler.NAME)) as stack:
        yield stack


@pytest.fixture
def stack(unstarted: Stack, processes: Processes) -> Stack:
    unstarted.start_server()
    koord_scheduler.start(processes, unstarted.cluster, unstarted.shim.url)
    return unstarted


def gang(name: str, pods: Sequence[Json], minimum: int = 0, **annotations: str) -> Sequence[Json]:
    koordinator.annotated_gang(name, minimum or len(pods), pods)
    for pod in pods:
        pod["metadata"]["annotations"] |= {
            f"{GANG}/{key.replace('_', '-')}": text for key, text in annotations.items()
        }
    return pods


def urgent(count: int, prefix: str = "p") -> list[Json]:
    return [K.pending(f"{prefix}{index}", 16000, 100) for index in range(count)]


def wait_until_running(stack: Stack, names: Sequence[str]) -> None:
    """Until these pods run, and no others."""
    for name in names:
        stack.node_of(name)
    assert stack.running() == sorted(names)


@pytest.mark.parametrize(
    ("given", "pod", "left"),
    [
        pytest.param(
            [*K.node("n1", 2), K.running("a", 16000, 10), K.running("b", 16000, 20, card=1)],
            K.pending("p", 16000, 100),
            ["b"],
            id="preemption never fires",
        ),
        pytest.param(
            [objects.plain_node("n1", 1), objects.running(asking("a", {objects.GPU: "1"}, 10), "n1")],
            asking("p", {objects.GPU: "1"}, 100),
            [],
            id="no card inventory",
        ),
        pytest.param(
            [
                *K.node("n1", 2),
                K.running("a", 4000, 10),
                K.running("x", 12000, 200),
                K.running("b", 4000, 10, card=1),
                K.running("c", 4000, 20, card=1),
                K.running("y", 8000, 200, card=1),
            ],
            K.pending("p", 8000, 100),
            ["a", "x", "y"],
            id="the sum fits but no card does",
        ),
        pytest.param(
            [*K.node("n1", 1, cpu="8"), K.running("a", 16000, 10, cpu="1"), K.running("b", 0, 10, cpu="6")],
            K.pending("p", 16000, 100, cpu="4"),
            [],
            id="a blocker without a GPU",
        ),
        pytest.param(
            [
                *K.node("n1", 2),
                objects.budget("s", {"app": "s"}, 1, pods=2),
                K.running("s1", 8000, 10),
                K.running("s2", 8000, 10),
                K.running("b", 16000, 20, card=1),
            ],
            K.pending("p", 16000, 100),
            ["s1", "s2"],
            id="budget ignored",
        ),
    ],
)
def test_known_victims(stack: Stack, given: list[Json], pod: Json, left: list[str]) -> None:
    stack.given(*given)
    stack.submit(pod)
    wait_until_running(stack, ["p", *left])


def test_room_on_its_way_is_awaited_across_a_restart(stack: Stack, kubelet: Kubelet) -> None:
    kubelet.termination_delay = None
    stack.given(
        *K.node("n1", 1), *K.node("n2", 1), K.running("t", 12000), K.running("a", 16000, 10, node="n2")
    )
    stack.api.delete(PODS, "t")
    stack.restart_server()
    stack.submit(K.pending("p", 8000, 100))
    assert stack.wait_until_nominated("p") == "n1"
    stack.wait_until_refused("p")
    kubelet.end("t")
    wait_until_running(stack, ["a", "p"])


def test_tenants_learn_why_but_not_of_each_other(stack: Stack) -> None:
    stack.given(
        *K.node("n1", 1), *moved("lab", objects.owned_by(K.running("secret-batch", 16000, 10), "Job"))
    )
    stack.submit(K.pending("hidden-pod", 16000, 100))
    stack.node_of("hidden-pod")
    for name, reason in (("secret-batch", "Preempted"), ("owner", "PodsPreempted")):
        assert "proven cheapest" in told(stack.api, "lab", name, reason)
    assert "hidden" not in readable(stack.api, "lab") and "secret-" not in readable(stack.api, "default")


def test_equals_do_not_evict_each_other(stack: Stack) -> None:
    stack.given(*K.node("n1", 1), K.running("a", 16000, 10))
    for index in range(10):
        stack.submit(K.pending(f"p{index}", 4000, 10))
        stack.wait_until_refused(f"p{index}")
    assert stack.running() == ["a"]


def test_race(stack: Stack) -> None:
    stack.given(*K.node("n1", 1))
    stack.submit(*(K.pending(name, 8000) for name in "pqr"))
    stack.wait_until_refused("r")
    wait_until_running(stack, ["p", "q"])


def test_init_containers_are_not_added_up(stack: Stack) -> None:
    """The record is for the whole pod and its whole life, so it keeps its peak."""
    stack.given(*K.node("n1", 1))
    pod = K.pending("p", 6000)
    pod["spec"]["initContainers"] = [K.container(f"init-{index}", 10000) for index in range(3)]
    stack.submit(pod)
    (entry,) = koordinator.entries_of(stack.api.wait_until_running("p"))
    assert entry["resources"][MEMORY] == "10000Mi"


def test_replacement_does_not_take_the_room(stack: Stack, kubelet: Kubelet) -> None:
    kubelet.termination_delay = None
    stack.given(*K.node("n1", 1), K.running("a", 16000, 10))
    stack.submit(K.pending("p", 16000, 100))
    stack.wait_until_terminating("a")
    stack.submit(K.pending("a2", 16000, 10))
    stack.wait_until_refused("a2")
    kubelet.end("a")
    wait_until_running(stack, ["p"])
    assert sorted(stack.pods()) == ["a2", "p"]


def test_delete_while_the_server_is_away(stack: Stack, kubelet: Kubelet) -> None:
    stack.given(*K.node("n1", 1), K.running("a", 16000))
    stack.server.process.pause()
    kubelet.end("a")
    stack.submit(K.pending("a", 16000))
    stack.server.process.resume()
    wait_until_running(stack, ["a"])
    stack.submit(K.pending("q", 16000))
    stack.wait_until_refused("q")


def test_gang_that_cannot_complete_is_refused_without_new_work(
    unstarted: Stack, processes: Processes
) -> None:
    stack, tap = unstarted, unstarted.tap()
    stack.start_server()
    scheduler = koord_scheduler.start(processes, stack.cluster, stack.shim.url)
    nodes = [body for name in ("n1", "n2", "n3") for body in K.node(name, 1)]
    stack.given(
        *nodes, *(K.running(f"on-{n}", 16000, p, node=n) for n, p in (("n1", 10), ("n2", 10), ("n3", 200)))
    )
    stack.submit(*gang("g", urgent(3)))
    wait_for(
        "the reason", lambda: any("2 of 3" in json.dumps(pod["status"]) for pod in stack.pods().values())
    )

    def refused_again(times: int) -> None:
        goal = scheduler.output().count("2 of 3") + times
        scheduler.wait_until("asking again", lambda: scheduler.output().count("2 of 3") >= goal)

    # The server stores the allocations of the running pods at its own pace.
    wait_for("the allocations", lambda: sum("cardroom.io/Allocation" in write for write in tap.writes) >= 3)
    refused_again(50)
    searches, written = int(stack.status()["search_count"]), list(tap.writes)
    refused_again(300)
    # An answer is kept for some seconds, since time alone can change it.
    assert int(stack.status()["search_count"]) - searches < 15
    assert tap.writes == written
    assert stack.running() == ["on-n1", "on-n2", "on-n3"]
    assert stack.server.reservations() == []


@pytest.mark.parametrize("match_policy", ["only-waiting", "waiting-and-running", "once-satisfied"])
def test_victim_gang_is_not_left_half_alive(stack: Stack, match_policy: str) -> None:
    stack.given(*K.node("n1", 4))
    stack.submit(
        *gang("low", [K.pending(f"low{index}", 16000, 10) for index in range(3)], match_policy=match_policy)
    )
    wait_until_running(stack, ["low0", "low1", "low2"])
    stack.submit(*gang("g", urgent(2), match_policy=match_policy))
    wait_until_running(stack, ["p0", "p1"])


def test_gang_group_starts_together(stack: Stack) -> None:
    stack.given(
        *K.node("n1", 2), *K.node("n2", 1), K.running("a", 16000, 10), K.running("b", 16000, 10, node="n2")
    )
    groups = json.dumps(["default/loader", "default/trainer"])
    loader, trainer = urgent(1, "loader"), urgent(2, "trainer")
    (body,) = SPELLINGS["koordinator-podgroup"]("trainer", 2, trainer)
    body["metadata"]["annotations"][f"{GANG}/groups"] = groups
    stack.submit(body, *trainer, *gang("loader", loader, groups=groups))
    wait_until_running(stack, ["loader0", "trainer0", "trainer1"])


def test_gang_with_a_member_that_needs_no_gpu(stack: Stack) -> None:
    stack.given(*K.node("n1", 2), K.running("a", 16000, 10))
    stack.submit(*gang("g", [K.pending("launcher", 0, 100, cpu="1"), *urgent(2)]))
    wait_until_running(stack, ["launcher", "p0", "p1"])


def in_quota(pod: Json) -> Json:
    pod["metadata"]["labels"][koordinator.QUOTA] = "team"
    return pod


def add_quota(stack: Stack, mib: int) -> None:
    limits = {"cpu": "64", "memory": "512Gi", MEMORY: f"{mib}Mi"}
    stack.given(group("scheduling.sigs.k8s.io/v1alpha1", "team", "ElasticQuota", min=limits, max=limits))


def test_elastic_quota_still_limits(stack: Stack) -> None:
    stack.given(*K.node("n1", 2))
    add_quota(stack, 16000)
    stack.submit(in_quota(K.pending("a", 16000, 10)))
    stack.node_of("a")
    stack.submit(in_quota(K.pending("b", 16000, 10)))
    stack.wait_until_refused("b", "Insufficient quotas")


def test_pod_beyond_its_quota_evicts_within_the_quota(stack: Stack) -> None:
    """The cheaper pod of another team would free a card, but no quota."""
    stack.given(*K.node("n1", 2), K.running("other", 16000, 1))
    add_quota(stack, 16000)
    stack.submit(in_quota(K.pending("a", 16000, 10)))
    stack.node_of("a")
    stack.submit(in_quota(K.pending("p", 16000, 100)))
    wait_until_running(stack, ["other", "p"])


def test_gang_evicts_only_once_all_of_it_fits_its_quota(stack: Stack) -> None:
    """Each member alone fits the quota, which is all that ElasticQuota checks."""
    stack.given(*K.node("n1", 2), *(K.running(f"v{card}", 16000, 10, card=card) for card in range(2)))
    add_quota(stack, 16000)
    stack.submit(*gang("g", [in_quota(pod) for pod in urgent(2)]))
    wait_for("a refusal", lambda: any("team" in refusal_of(pod) for pod in stack.api.list(PODS)))
    assert stack.running() == ["v0", "v1"] and stack.server.reservations() == []
    limits = {MEMORY: "32000Mi"}
    stack.api.patch(ELASTIC_QUOTAS, "team", {"spec": {"min": limits, "max": limits}})
    wait_until_running(stack, ["p0", "p1"])


def test_reservation_of_cards_is_refused_with_a_reason(stack: Stack) -> None:
    stack.given(*K.node("n1", 1))
    body = koordinator.reservation("r", {PERCENT: "100"})
    body["spec"]["template"]["spec"]["schedulerName"] = koord_scheduler.NAME
    stack.submit(body)
    stack.api.wait_for(
        Kind.of(body), "r", "refused", lambda r: "cards for a Reservation" in json.dumps(r.get("status"))
    )


@pytest.mark.parametrize("is_gang", [False, True], ids=["pods", "gangs"])
def test_random_cases_start_with_the_cheapest_victims(stack: Stack, is_gang: bool) -> None:
    for seed in range(30):
        case = random_case(seed, gang=is_gang)
        # A gang is planned once it has its minimum. A PodGroup that comes last lets spare members arrive too.
        with_object = seed % 2 or case.needed < len(case.pending)
        join = SPELLINGS["koordinator-podgroup" if with_object else "koordinator-annotations"]
        stack.given(*case.running_objects(K, join))
        *first, last = reversed(case.pending_objects(K, join))
        stack.given(*first)
        stack.submit(last)
        wait_for(
            f"case {seed} to start",
            lambda: len({pod.name for pod in case.pending} & {*stack.running()}) >= case.needed,
            describe=lambda: [case, *(stack.api.describe(PODS, pod.name) for pod in case.pending)],
        )
        evicted = {pod.name for pod in case.running} - {*stack.pods()}
        assert (seed, case.cost_of(evicted)) == (seed, case.cheapest()), (evicted, case)
        stack.clear(DEVICES, BUDGETS, POD_GROUPS, EVENTS)


FORMS = [{objects.GPU: "1"}, {PERCENT: "60"}, {MEMORY: "7000Mi"}, {SHARED: "2", CORE: "40", RATIO: "110"}]


@pytest.mark.parametrize("cardroom_first", [True, False], ids=["to DeviceShare", "from DeviceShare"])
def test_switching_schedulers_with_pods_running(
    unstarted: Stack, processes: Processes, cardroom_first: bool
) -> None:
    """Each node is left with some room. The other scheduler must find all of that room, and no more."""
    stack = unstarted
    stack.start_server()
    urls = [stack.shim.url, ""] if cardroom_first else ["", stack.shim.url]
    rooms: list[list[int]] = [[], [40], [56], [45, 45]]  # In percent, for each card.

    def on(node: int, name: str, limits: dict[str, str]) -> Json:
        pod = asking(name, limits)
        pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": f"n{node}"}
        return pod

    for node, room in enumerate(rooms):
        body, device = K.node(f"n{node}", max(len(room), 1))
        # Ample totals, so that only the count of each card can refuse a pod.
        body["status"] = koordinator.node("", 8)["status"]
        stack.given(body, device)
    first = koord_scheduler.start(processes, stack.cluster, urls[0])
    stack.submit(*(on(node, f"first{node}", limits) for node, limits in enumerate(FORMS)))
    wait_until_running(stack, [f"first{node}" for node in range(len(FORMS))])
    first.kill()

    koord_scheduler.start(processes, stack.cluster, urls[1])
    for node, room in enumerate(rooms):
        stack.submit(on(node, f"more{node}", {RATIO: str(max(room, default=0) + 2)}))
        stack.wait_until_refused(f"more{node}")
        stack.submit(*(on(node, f"rest{node}-{card}", {RATIO: str(free)}) for card, free in enumerate(room)))
        taken = [minors_of(stack.api.wait_until_running(f"rest{node}-{card}")) for card in range(len(room))]
        assert sorted(taken) == [[card] for card in range(len(room))]


def submit_gang(stack: Stack, minimum: int, members: Sequence[Json]) -> None:
    """Its PodGroup comes last, so it is planned with all of its members."""
    groups = SPELLINGS["koordinator-podgroup"]("g", minimum, members)
    stack.given(*members)
    stack.submit(*groups)


def test_spare_members_do_not_keep_a_strict_gang_from_starting(stack: Stack) -> None:
    """Coscheduling tries members in any order, and one that is refused undoes all that came before it."""
    stack.given(*K.node("n1", 8), *(K.running(f"v{card}", 16000, 10, card=card) for card in range(8)))
    submit_gang(stack, 8, urgent(32))
    wait_for(
        "8 members", lambda: sum(name[0] == "p" for name in stack.running()) == 8, describe=stack.running
    )


def test_member_is_not_bound_on_the_strength_of_one_that_was_rejected(
    unstarted: Stack, processes: Processes
) -> None:
    """Coscheduling counts a member that it has rejected until that one's nomination is written."""
    stack = unstarted
    stack.start_server()
    with contextlib.closing(ApiTap(stack.cluster, stack.cluster.token)) as tap:
        scheduler = koord_scheduler.start(processes, stack.cluster, stack.shim.url, tap.url)
        unknown_node = tap.delay(r'^EVENT /api/v1/nodes.*"name":"n2"')
        nomination = tap.delay(r'^PATCH \S+/pods/p0/status.*"nominatedNodeName":"n1"')
        members = urgent(2)
        for member, node in zip(members, ("n1", "n2")):
            member["spec"]["nodeSelector"] = {"kubernetes.io/hostname": node}
            stack.given(*K.node(node, 1), K.running(f"on-{node}", 16000, 10, node=node))
        spares = [stored(asking(f"spare{index}", {objects.GPU: "2"}), 100) for index in range(2)]
        submit_gang(stack, 2, [*members, *spares])
        nomination.wait_until_hit()

        def refusals() -> int:
            return scheduler.output().count('no fit; waiting" pod="default/p1"')

        goal = refusals() + 2
        scheduler.wait_until("rejecting the gang", lambda: refusals() >= goal)
        unknown_node.lift()
        scheduler.wait_for_output(r'bound pod to node" pod="default/p1"|cannot bind default/p1')
        nomination.lift()
        wait_until_running(stack, ["p0", "p1"])


def test_password_in_the_url_is_sent_and_not_shown(unstarted: Stack, processes: Processes) -> None:
    stack, password = unstarted, "hidden-0123456789"
    stack.start_server()
    shim = Shim(processes, stack.server.address, password_flag(processes.folder, password))
    scheduler = koord_scheduler.start(processes, stack.cluster, shim.url.replace("//", f"//x:{password}@"))
    start = len(scheduler.output())  # From --v=2 on it begins with its config.
    stack.given(*K.node("n1", 2))
    stack.submit(*urgent(1))
    wait_until_running(stack, ["p0"])
    shim.process.kill()
    stack.submit(*urgent(1, "q"))
    stack.wait_until_refused("q0", "x:***@")
    assert password not in scheduler.output()[start:]


def test_gang_that_came_while_the_server_was_down(stack: Stack) -> None:
    """An extender's error for any member but the first makes koord-scheduler panic."""
    stack.given(*K.node("n1", 3))
    stack.server.process.kill()
    stack.submit(*gang("g", urgent(3)))
    for name in ("p0", "p1", "p2"):
        stack.wait_until_refused(name, "is unavailable")
    stack.server.process.start()
    wait_until_running(stack, ["p0", "p1", "p2"])
