"""What the first release stored opens whole. test/data/released/README.md says what wrote each file."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import pytest

from harness import koordinator
from harness.api import NODES, PODS, Json
from harness.control_plane import ControlPlane
from harness.evictions import audited
from harness.kubelet import Kubelet
from harness.live import Live, hold_of, is_terminating, resident, urgent
from harness.objects import HAMI_ALLOCATED, HAMI_LOCK, annotations_of, condition, hami_node, holds, pod
from harness.processes import ROOT, Processes
from harness.programs import ctl
from harness.replicas import LEASE, metrics
from harness.volcano_objects import minimal_crds, policy
from harness.waiting import wait_for
from test_volcano_protocol import NEEDS_VICTIMS, PIPELINED, Caller

RELEASED = ROOT / "test" / "data" / "released"
SNAPSHOT_TIME = "2026-12-29T21:31:01Z"
MIB = 1 << 20

_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"


def seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def aged(text: str, age: int) -> str:
    """Moves all times alike, so that the objects were saved `age` seconds ago."""
    saved = max(map(seconds, re.findall(rf'"(?:creationTimestamp|lastTransitionTime)": "({_TIME}Z)', text)))
    shift = int(time.time() - saved) - age

    def moved(match: re.Match[str]) -> str:
        return (datetime.fromisoformat(match[0]) + timedelta(seconds=shift)).isoformat()

    def moved_unix(match: re.Match[str]) -> str:
        return str(int(match[0]) + shift) if abs(int(match[0]) - saved) < 3600 else match[0]

    # Unix times are in seconds, milliseconds or nanoseconds.
    return re.sub(r"\b\d{10}(?=(\d{3}|\d{9})?\b)", moved_unix, re.sub(_TIME, moved, text))


def plan_id(uids: Sequence[str]) -> str:
    """As the release derives it from a plan's pods and then its victims. Approvals are stored under it."""
    value = 0xCBF29CE484222325
    for byte in "".join(f"{uid}\n" for uid in uids).encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return f"{value:016x}"


def restore(
    cluster: ControlPlane, file: str, *, age: int = 0, without: Sequence[str] = (), plan: Sequence[str] = ()
) -> dict[str, Json]:
    """Creates a file's objects, and returns its pods by name.

    Only times, UIDs and the id that follows from the UIDs of the pods in `plan` are replaced, as text.
    """
    bodies = json.loads(aged((RELEASED / file).read_text(), age))["items"]
    pods = {body["metadata"]["name"]: body for body in bodies if body["kind"] == "Pod"}
    new: dict[str, str] = {}
    for body in bodies:
        if body["metadata"]["name"] not in without:
            metadata = {k: v for k, v in body["metadata"].items() if not re.match("uid|creation|deletion", k)}
            bare = {k: v for k, v in body.items() if k != "status" or body["kind"] != "Pod"}
            new[body["metadata"]["uid"]] = cluster.add({**bare, "metadata": metadata})[0]["metadata"]["uid"]
    planned = [pods[name]["metadata"]["uid"] for name in plan]
    new[plan_id(planned)] = plan_id([new[uid] for uid in planned])
    pods = json.loads(re.sub("|".join(new), lambda match: new[match[0]], json.dumps(pods)))
    for name, body in pods.items():
        if name not in without:
            cluster.api.patch(PODS, name, {"status": body["status"]}, subresource="status")
            if is_terminating(body):
                left = int(seconds(body["metadata"]["deletionTimestamp"]) - time.time())
                cluster.api.delete(PODS, name, grace=max(left, 1))
    return pods


@pytest.fixture(autouse=True)
def pods_stay_as_they_are(request: pytest.FixtureRequest) -> None:
    if "kubelet" in request.fixturenames:
        kubelet: Kubelet = request.getfixturevalue("kubelet")
        kubelet.termination_delay = None
        kubelet.hold_starts()


def terminating(live: Live) -> set[str]:
    return {body["metadata"]["name"] for body in live.api.list(PODS) if is_terminating(body)}


def expect_terminating(live: Live, *names: str) -> None:
    wait_for(
        f"{names} to terminate", lambda: terminating(live) >= {*names}, describe=lambda: terminating(live)
    )
    assert terminating(live) == {*names}


def passes(live: Live, name: str, *nodes: str) -> list[str]:
    """As `live.filter`, for a pod that `restore` made."""
    reply = live.shim.post("/extender/filter", {"Pod": live.api.get(PODS, name), "NodeNames": nodes})
    assert not reply.get("Error"), reply
    return list(reply["NodeNames"] or [])


def short(reference: Json) -> str:
    return str(reference["name"]).removeprefix("default/")


def gist(reservation: Json) -> Json:
    """What a hold stores, but for its times. A share is (card, index, container, MiB, cores)."""

    def share(s: Json) -> tuple[object, ...]:
        mib = int(s["memory_bytes"]) / MIB
        return s["card_id"], s["card_index"], s["container_position"], mib, s["cores_percent"]

    def place(p: Json) -> tuple[object, ...]:
        awaited = sorted(map(short, p["awaited_pods"]))
        return p["node"], [*map(share, p["shares"])], int(p["whole_gpu_count"]), awaited

    return {
        "gang": reservation["gang"],
        "outcome": reservation["outcome"],
        "holds": {short(hold["placement"]["pod"]): place(hold["placement"]) for hold in reservation["holds"]},
        "victims": {short(victim["pod"]): victim["group"] for victim in reservation["victims"]},
    }


def test_holds_keep_their_room_victims_and_times(live: Live) -> None:
    pods = restore(live.cluster, "holds.json", age=10)
    # A new plan for solo would go here, and evict nobody.
    live.add(hami_node("free", 1, labels={"pool": "solo"}))
    # With the default, the victims' deadlines would extend the holds beyond their stored ends.
    live.start_server(config={"placement": {"holdTime": "30s"}})
    found = {short(r["holds"][0]["placement"]["pod"]): r for r in live.server.reservations()}
    solo = [("GPU-n1-1", 1, 0, 2000, 0), ("GPU-n1-1", 1, 2, 12000, 40)]
    assert {name: gist(reservation) for name, reservation in found.items()} == {
        "solo": {
            "gang": "",
            "outcome": "OUTCOME_PREEMPT",
            "holds": {"solo": ("n1", solo, 0, ["leaving", "small"])},
            "victims": {"small": ""},
        },
        "train-0": {
            "gang": "default/train",
            "outcome": "OUTCOME_PREEMPT",
            "holds": {
                "train-0": ("n3", [("GPU-n3-0", 0, 0, 10000, 0)], 0, ["low-1"]),
                "train-1": ("n2", [("GPU-n2-0", 0, 0, 9000, 0)], 0, ["low-0"]),
            },
            "victims": {"low-0": "default/low", "low-1": "default/low"},
        },
        "whole": {
            "gang": "",
            "outcome": "OUTCOME_PREEMPT",
            "holds": {"whole": ("n4", [], 2, ["plain"])},
            "victims": {"plain": ""},
        },
    }
    for name, reservation in found.items():
        times = [round(seconds(reservation[key]) * 1000) for key in ("create_time", "expire_time")]
        assert times == [hold_of(pods[name])[key] for key in ("created", "expires")], name
    # The init container's share is not added to that of the main one.
    held = live.ctl("cards", "n1", "-o", "json").json()["nodes"][0]["cards"][1]["held"]
    assert held == {"memoryBytes": 12000 * MIB, "coresPercent": 40, "slotCount": 1, "shareMillis": 0}

    leaving = ["leaving", "small", "low-0", "low-1", "plain"]
    expect_terminating(live, *leaving)
    for name in leaving:
        live.kubelet.end(name)
    wait_for("the room", lambda: all(reservation["ready"] for reservation in live.server.reservations()))
    live.add(urgent("rival", mib=8000, nodeSelector={"pool": "gang"}))
    assert live.filter("rival", "n2", "n3") == []
    for name, node, record in [
        ("solo", "n1", "GPU-n1-1,NVIDIA,2000,0:;;GPU-n1-1,NVIDIA,12000,40:;"),
        ("train-0", "n3", "GPU-n3-0,NVIDIA,10000,0:;"),
        ("train-1", "n2", "GPU-n2-0,NVIDIA,9000,0:;"),
        ("whole", "n4", None),
    ]:
        assert passes(live, name, "free", "n1", "n2", "n3", "n4") == [node]
        call = {"PodName": name, "PodNamespace": "default", "PodUID": pods[name]["metadata"]["uid"]}
        assert not live.shim.post("/extender/bind", {**call, "Node": node}).get("Error")
        assert annotations_of(live.api.get(PODS, name)).get(HAMI_ALLOCATED) == record
    assert terminating(live) == set()


@pytest.mark.parametrize(
    "without", [(), ("train-0", "train-1")], ids=["with the holds", "by the marks alone"]
)
def test_victim_gang_that_was_begun_is_finished(live: Live, without: Sequence[str]) -> None:
    pods = restore(live.cluster, "victim-gang.json", age=12 * 60 if without else 0, without=without)
    live.start_server()
    expect_terminating(live, "low-0", "low-1", "low-2")
    wait_for("two audit lines", lambda: len(audited(live.server)) >= 2)

    def named(name: str) -> Json:
        return {"namespace": "default", "name": name, "uid": pods[name]["metadata"]["uid"]}

    for card in (1, 2):
        name = f"low-{card}"
        victim = {**named(name), "priority": 10, "cards": [f"GPU-n1-{card}"], "group": "default/low"}
        preemptor = {**named("train-0"), "priority": 100, "gang": "default/train"}
        expected = {"node": "n1", "victim": victim, "preemptor": preemptor}
        assert [*differences(expected, audited(live.server)[name])] == []
        assert holds(live.api.get(PODS, name), "DisruptionTarget")


def test_marks_of_a_plan_older_than_15_minutes_are_removed(live: Live) -> None:
    restore(live.cluster, "victim-gang.json", age=16 * 60, without=("train-0", "train-1"))
    live.start_server()

    def is_unmarked(body: Json) -> bool:
        assert not is_terminating(body)
        return not holds(body, "DisruptionTarget") and not condition(body, "cardroom.io/Victim")

    for name in ("low-1", "low-2"):
        live.api.wait_for(PODS, name, "unmarked", is_unmarked)


def test_approval_is_carried_out_by_the_next_round(
    processes: Processes, cluster: ControlPlane, kubelet: Kubelet
) -> None:
    site = Caller(processes, cluster, kubelet)
    site.server.process.kill()
    cluster.add(policy(mode="OnApproval"))
    restore(cluster, "approval.json", plan=["p", "a"])
    site.server.process.start()
    site.shim.wait_until_ready()
    site.expect_no_plan()
    assert site.code("p", "n1") == NEEDS_VICTIMS
    assert site.victims("p", "a") == ["a"] and site.allocate("p", PIPELINED, "n1") == ""
    site.close()
    site.expect_victims("a")
    assert site.server.call("Cluster/ListPlans", {})["plans"] == []


def test_rejected_plan_stays_rejected(live: Live) -> None:
    pods = restore(live.cluster, "rejection.json", plan=["p", "a", "b"])
    live.start_server(config={"preemption": {"mode": "OnApproval"}})
    assert passes(live, "p", "n1") == []
    (plan,) = live.ctl("plans", "-o", "json").json()["plans"]
    assert (plan["state"], plan["pod"]) == ("REJECTED", "default/p")
    assert plan["id"] == plan_id([pods[name]["metadata"]["uid"] for name in "pab"])
    assert [victim["pod"] for victim in plan["decision"]["victims"]] == ["default/a", "default/b"]
    reply = live.shim.post("/extender/filter", {"Pod": live.api.get(PODS, "p"), "NodeNames": ["n1"]})
    assert json.dumps('the "sweep" ends at noon')[1:-1] in json.dumps(reply)
    assert live.server.reservations() == [] and terminating(live) == set()


def test_evictions_on_the_lease_count_against_the_cap(live: Live) -> None:
    """Three of four are used, so a plan with two victims waits."""
    restore(live.cluster, "lease.json")
    live.add(hami_node("n1", 1), resident("a", 10, mib=8000), resident("b", 10, mib=8000), urgent())
    flags = ["--leader-elect", "--leader-elect-namespace", LEASE[1], "--metrics-listen", "127.0.0.1:0"]
    live.start_server(*flags, config={"preemption": {"maxEvictionsPerMinute": 4}})
    assert live.filter("p", "n1") == []
    found = metrics(live.server)
    assert (found["cardroom_eviction_cap_used"], found["cardroom_plans_awaiting_cap"]) == (3, 1)
    assert live.server.reservations() == [] and terminating(live) == set()


# By node: its dialect, and the only tenant of each card with its MiB and cores.
ALLOCATIONS = {
    "hami": ("hami", [*2 * [("hami-started", 10000, 30)], ("hami-bound", 7000, 20)]),
    "vgpu": ("volcano", [*2 * [("vgpu-started", 10000, 30)], ("vgpu-bound", 7000, 20)]),
    "gpu-share": ("volcano-gpu-share", [*2 * [("share-started", 16000, 0)], ("share-bound", 7000, 0)]),
    "koord": ("koordinator", [*2 * [("koord-started", 16000, 100)], ("koord-bound", 8000, 20)]),
}


def allocations(listed: Json) -> Json:
    def charge(card: Json) -> tuple[str, float, int]:
        (tenant,) = card["tenants"]
        amount = tenant["amount"]
        assert not tenant["doubted"] and card["used"] == amount, card
        return tenant["pod"].removeprefix("default/"), amount["memoryBytes"] / MIB, amount["coresPercent"]

    return {node["node"]: (node["dialect"], [*map(charge, node["cards"])]) for node in listed["nodes"]}


def test_allocation_records_are_counted_in_a_snapshot() -> None:
    ran = ctl(
        "cards", "--snapshot", RELEASED / "allocations.json", "--now", "2026-12-29T21:31:16Z", "-o", "json"
    )
    assert (allocations(ran.json()), ran.err) == (ALLOCATIONS, "")


def restore_allocations(live: Live, *, age: int = 0, without: Sequence[str] = ()) -> dict[str, Json]:
    live.cluster.add(*minimal_crds(), *koordinator.definitions())
    pods = restore(live.cluster, "allocations.json", age=age, without=without)
    live.start_server(config={"kubernetes": {"lockWait": "200ms", "kubeletLag": "120s"}})
    return pods


def lock_of(live: Live) -> str:
    return annotations_of(live.api.get(NODES, "hami")).get(HAMI_LOCK, "")


def test_allocation_records_are_counted_by_a_server_and_left_alone(live: Live) -> None:
    pods = restore_allocations(live)
    assert allocations(live.ctl("cards", "-o", "json").json()) == ALLOCATIONS
    live.add(pod("too-large", mib=9001), pod("fits", mib=9000))
    assert (live.filter("too-large", "hami"), live.filter("fits", "hami")) == ([], ["hami"])
    for name, body in pods.items():
        assert annotations_of(live.api.get(PODS, name)).items() >= annotations_of(body).items()


@pytest.mark.parametrize("without", [(), ("hami-bound",)], ids=["its pod is starting", "its pod is gone"])
def test_node_lock_is_respected(live: Live, without: Sequence[str]) -> None:
    restore_allocations(live, without=without)
    lock = lock_of(live)
    live.add(pod("next", mib=1000))
    assert live.filter("next", "hami") == ["hami"]
    assert "locked by pod default/hami-bound" in live.bind("next", "hami")
    assert lock_of(live) == lock and lock.endswith(",default,hami-bound")


def test_node_lock_that_is_too_old_is_taken_over(live: Live) -> None:
    restore_allocations(live, age=310, without=["hami-bound"])
    live.add(pod("next", mib=1000))
    assert live.filter("next", "hami") == ["hami"]
    assert live.bind("next", "hami") == ""
    assert lock_of(live).endswith(",default,next")


def differences(released: object, today: object, path: str = "") -> Iterator[tuple[str, object, object]]:
    """Where `today` lacks a key or has another value. It may have more keys."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, value in released.items():
            yield from differences(value, today.get(key, ...), f"{path}/{key}")
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today)):
            yield from differences(*pair, f"{path}/{index}")
    elif type(released) is not type(today) or released != today:
        yield path, released, today


# Text for people, which the protos say may change. It must still be there.
WORDING = r".*/(reason|text|decidedBy)"
# CHANGELOG.md: "a hold that was restored showed no victims and claimed a proof".
RESTORED = r"(cost(/\w+)?|provenOptimal|lowerBound)"
# By the end of the file's name: the command, and the paths whose values have been corrected since.
OUTPUTS = {
    "plan": (["plan"], rf"/decisions/[0-3]/{RESTORED}"),
    "cards": (["cards"], ""),
    # CHANGELOG.md: "`explain` named a held plan as its own runner-up".
    "explain-solo": (["explain", "default/solo"], rf"/decision/{RESTORED}|/runnerUp|/decidedBy"),
    "explain-late": (["explain", "default/late"], ""),
}


@pytest.mark.parametrize("name", OUTPUTS)
def test_snapshot_gives_the_released_output(name: str) -> None:
    command, corrected = OUTPUTS[name]
    ran = ctl(*command, "--snapshot", RELEASED / "snapshot.yaml", "--now", SNAPSHOT_TIME, "-o", "json")
    assert ran.err == ""

    def may_differ(path: str, released: object, today: object) -> bool:
        if re.fullmatch(corrected, path):
            return today is not ...
        return bool(re.fullmatch(WORDING, path) and released and isinstance(today, str) and today)

    found = differences(json.loads((RELEASED / f"snapshot-{name}.json").read_text()), ran.json())
    assert [difference for difference in found if not may_differ(*difference)] == []
