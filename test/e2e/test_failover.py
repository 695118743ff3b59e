"""Two servers with --leader-elect, under a stock kube-scheduler."""

import contextlib
import re
from collections.abc import Callable, Iterator

import pytest

from harness.api import LEASES, Json
from harness.koordinator import annotated_gang
from harness.live import Live, deletion, hold_of, resident, urgent
from harness.objects import condition, hami_node, pod
from harness.processes import Processes
from harness.programs import CallFailed, ctl
from harness.replicas import LEASE, Replicas, http_get, metrics, metrics_port
from harness.waiting import wait_for

Start = Callable[..., Replicas]


@pytest.fixture
def start(live: Live, processes: Processes) -> Iterator[Start]:
    """a is the cheapest victim, then b, then c. Keywords are keys of `preemption`."""

    def run(**preemption: object) -> Replicas:
        live.add(
            hami_node("n1", 3), *(resident(name, 10 + card, card=card) for card, name in enumerate("abc"))
        )
        replicas = Replicas(live, processes, {"kubernetes": {"leaseTime": "5s"}, "preemption": preemption})
        stack.callback(replicas.close)
        live.start_scheduler()
        return replicas

    with contextlib.ExitStack() as stack:
        yield run


def only_plan(replicas: Replicas) -> Json:
    def listed() -> list[Json]:
        ran = ctl("plans", "-o", "json", "--server", replicas.address)
        return list(ran.json()["plans"]) if ran.code == 0 else []

    (plan,) = wait_for("a plan", listed)
    return plan


def test_standby_is_warm_but_answers_and_writes_nothing(live: Live, start: Start) -> None:
    replicas = start()
    standby = replicas.other(replicas.leader())
    live.add(urgent())
    live.check(evicted=["a"])
    assert standby.tap.written(r"^(?!\S+ \S+/leases)") == []
    wait_for("it to be warm", lambda: http_get(metrics_port(standby.server), "/readyz")[0] == 200)
    assert metrics(standby.server)["cardroom_leader"] == 0
    calls: dict[str, Json] = {
        "Scheduler/Reserve": {"pod": {"name": "default/p"}},
        "Scheduler/Bind": {"pod": "default/p", "node": "n1"},
        "Scheduler/Release": {"uid": "any"},
        "Cluster/RejectPlan": {"plan_id": "any"},
    }
    for method, request in calls.items():
        with pytest.raises(CallFailed, match="(?s)Unavailable.*is a standby; the leader is"):
            standby.server.call(method, request)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_successor_keeps_a_gangs_room_and_evicts_no_more(live: Live, start: Start, end: str) -> None:
    live.kubelet.termination_delay = None
    replicas = start()
    members = [urgent("g0"), urgent("g1")]
    annotated_gang("g", 2, members)
    live.add(*members)
    live.wait_until_terminating("a", "b")
    assert hold_of(live.pod("g0"))["version"] == 1
    leader = replicas.leader()
    assert getattr(leader.server.process, end)() == {"stop": 0, "kill": -9}[end]
    live.kubelet.end("a")
    live.add(pod("a2", mib=16000, priority=10))
    replicas.other(leader).server.process.wait_for_output("gang default/g: restored")
    live.wait_until_refused("a2")
    live.kubelet.end("b")
    live.check(evicted=["a", "b"], pending=["a2"])
    assert live.api.get(LEASES, *LEASE)["spec"]["leaseTransitions"] == 1


@pytest.mark.parametrize("fault", ["paused", "cut off"])
@pytest.mark.parametrize("step", ["evict", "bind"])
def test_deposed_leader_neither_evicts_nor_binds(live: Live, start: Start, step: str, fault: str) -> None:
    """It is stopped at the last read before the write, and gets its answer once another server leads."""
    replicas = start()
    leader = replicas.leader()
    read = leader.tap.delay(r"^GET \S+/pods/p\b" if step == "evict" else r"^GET \S+/nodes/n1\b")
    live.add(urgent())
    read.wait_until_hit()
    if fault == "paused":
        leader.server.process.pause()
    else:
        leader.tap.fail("/leases", 503)
    replicas.other(leader).server.process.wait_for_output("elected as the leader")
    written = len(leader.tap.writes)
    read.lift()
    leader.server.process.resume()
    assert leader.server.process.wait() == 1
    # Other threads write events and the preemptor's marks, and may be stopped between the check and the send.
    by_others = r"\S+ \S+/(events|pods/p/status)\b"
    assert [line for line in leader.tap.writes[written:] if not re.match(by_others, line)] == []
    assert leader.tap.written(deletion() if step == "evict" else "/binding") == []
    live.check(evicted=["a"])


def test_approval_outlasts_its_leader(live: Live, start: Start) -> None:
    replicas = start(mode="OnApproval")
    leader = replicas.leader()
    leader.tap.delay("DisruptionTarget")
    live.add(urgent())
    assert ctl("approve", only_plan(replicas)["id"], "--server", replicas.address).code == 0
    leader.server.process.kill()
    live.check(evicted=["a"])


def test_rejection_outlasts_its_leader(live: Live, start: Start) -> None:
    replicas = start(mode="OnApproval")
    live.add(urgent())
    assert (
        ctl("reject", only_plan(replicas)["id"], "--reason", "not now", "--server", replicas.address).code
        == 0
    )
    live.wait_until("p", "marked", lambda body: condition(body, "cardroom.io/Approval"))
    replicas.leader().server.process.stop()
    assert only_plan(replicas)["state"] == "REJECTED"
    live.check(pending=["p"])


def test_successor_counts_earlier_evictions_against_the_cap(live: Live, start: Start) -> None:
    replicas = start(maxEvictionsPerMinute=1)
    live.add(urgent())
    live.check(evicted=["a"])
    replicas.leader().server.process.stop()
    assert metrics(replicas.leader().server)["cardroom_eviction_cap_used"] == 1
    live.add(urgent("q"))
    live.wait_until_refused("q", "waits for its turn")
    live.check(evicted=["a"], pending=["q"])
