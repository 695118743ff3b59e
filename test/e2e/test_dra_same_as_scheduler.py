"""For random claims on random nodes, `cardroomctl plan` agrees with a real scheduler on whether the pod fits,
and on the alternative that its first request gets. A brute force judges the devices that each of them gives.

kube-scheduler 1.34.3 judges whole cards and partitions, with DRAConsumableCapacity off, under which it looks
up the wrong device. koord-scheduler, which embeds 1.35, judges whole and shared cards. It cannot judge
partitions, since it wants their counters in a slice of their own, which the API server of 1.34 refuses.

CARDROOM_PODS sets the number of pods for each, and CARDROOM_SEED the seed of the first.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pytest

from harness import dra, koord_scheduler
from harness.api import Json
from harness.control_plane import DRA_GATES
from harness.dra_live import STOCK, DraLive
from harness.dra_oracle import LARGE
from harness.dra_trials import Answer, Trial, by_cardroom, by_scheduler, random_trial, start_alone, store
from harness.processes import Processes
from harness.random_claims import PARTITIONED, SHARED, WHOLE

DEFAULT_PODS = 150
PODS = int(os.environ.get("CARDROOM_PODS", DEFAULT_PODS))
FIRST_SEED = int(os.environ.get("CARDROOM_SEED", 0))

KOORD = koord_scheduler.NAME
KINDS = {STOCK: [WHOLE, WHOLE, PARTITIONED], KOORD: [WHOLE, SHARED]}
GATES = {STOCK: DRA_GATES.replace("ConsumableCapacity=true", "ConsumableCapacity=false"), KOORD: DRA_GATES}
# Each of these words must be in a trial that fits, and in one that does not.
COMMON = ["firstAvailable", '"All"', "matchAttribute", "tolerations", "adminAccess", "extended", "selectors"]
REACHED = {STOCK: [*COMMON, "consumesCounters"], KOORD: [*COMMON, "validValues", "distinctAttribute"]}


class Difference(NamedTuple):
    """What each gives, as the request of each device. None if the pod does not fit."""

    cause: str
    trial: Trial
    theirs: list[str] | None
    ours: list[str] | None


def trial(
    name: str, slices: list[Json], *requests: Json, held: list[Json] = [], constraints: list[Json] = []
) -> Trial:
    holders = [(dra.claim(f"{name}-held", dra.request()), held)] if held else []
    return Trial(name, slices, [dra.claim(name, *requests, constraints=constraints)], holders)


def mixed_cards(node: str, *memories: str) -> list[Json]:
    return [dra.resource_slice(node, dra.NVIDIA, [dra.gpu(node, i, size) for i, size in enumerate(memories)])]


def differences_of_both() -> Iterator[Difference]:
    choices = [dra.request(name="a", where=[LARGE]), dra.request(count=None, name="b")]
    yield Difference(
        "after the first device of All in a later alternative, Kubernetes goes on with the first alternative",
        trial("all", mixed_cards("all", "40Gi", "40Gi"), dra.first_available(*choices)),
        ["gpu/b"],
        ["gpu/b", "gpu/b"],
    )
    watched = trial("admin", [dra.gpu_slice("admin", 1)], dra.request(name="admin", adminAccess=True))
    watched.claims.append(dra.claim("admin-too", dra.request()))
    yield Difference(
        "Kubernetes lets admin access take a device from the pod's later claims",
        watched,
        None,
        ["admin", "gpu"],
    )
    cards = mixed_cards("error", "80Gi", "80Gi")
    cards[0]["spec"]["devices"][1]["attributes"]["index"] = {"int": 1}
    by_index = dra.request(where=[f"device.attributes['{dra.NVIDIA}'].index == 1"])
    yield Difference(
        "a selector fails on a device in use, which Kubernetes skips and Cardroom might free",
        trial("error", cards, by_index, held=[dra.result("error", "gpu-0")]),
        ["gpu"],
        None,
    )


def differences_of_1_34() -> Iterator[Difference]:
    slices = dra.mig_slices("counters")
    for device in slices[0]["spec"]["devices"]:
        if device["name"] in (dra.mig_name("1g.5gb", 0), dra.mig_name("1g.5gb", 1)):
            device["taints"] = [{"key": "example.com/hot", "effect": "NoSchedule"}]
    yield Difference(
        "Kubernetes keeps the counters of a partition that it rejects for a taint or a constraint",
        trial(
            "counters",
            slices,
            dra.mig_request("1g.5gb", name="small"),
            dra.mig_request("3g.20gb"),
            dra.mig_request("2g.10gb", name="middle"),
        ),
        None,
        ["gpu", "middle", "small"],
    )
    watcher = dra.request(adminAccess=True)
    yield Difference(
        "Kubernetes wants free counters for admin access",
        trial(
            "watch", dra.mig_slices("watch"), watcher, held=[dra.result("watch", dra.mig_name("1g.5gb", 0))]
        ),
        None,
        ["gpu"],
    )
    part = dra.resource_slice("part", dra.NVIDIA, [dra.gpu("part", 0)], parts=2)
    yield Difference(
        "Kubernetes 1.34 allocates from a pool that lacks slices",
        trial("part", [part], dra.request()),
        ["gpu"],
        None,
    )


def differences_of_1_35() -> Iterator[Difference]:
    yield Difference(
        "until 1.36, one request takes the same shareable device twice",
        trial("twice", [dra.shared_slice("twice", 1)], dra.share_request("4Gi", count=2)),
        ["gpu", "gpu"],
        None,
    )
    everywhere = dra.request(dra.HAMI, None, capacity={"memory": "8Gi", "cores": "10"})
    yield Difference(
        "Kubernetes leaves a shareable device that is full out of All",
        trial("full", [dra.shared_slice("full", 2)], everywhere, held=[dra.share_result("full", "20Gi")]),
        ["gpu"],
        None,
    )
    watcher = dra.request(dra.HAMI, adminAccess=True)
    yield Difference(
        "Kubernetes wants free capacity for admin access",
        trial("watch", [dra.shared_slice("watch")], watcher, held=[dra.share_result("watch", "20Gi")]),
        None,
        ["gpu"],
    )
    distinct = [{"distinctAttribute": dra.PCIE_ROOT}]
    cards = [
        dra.resource_slice("distinct", dra.NVIDIA, [dra.gpu("distinct", i, root=i % 2) for i in range(3)])
    ]
    yield Difference(
        "for distinctAttribute, Kubernetes remembers only the last device of each request",
        trial("distinct", cards, dra.request(count=3), constraints=distinct),
        ["gpu"] * 3,
        None,
    )


def requests_of(answer: Answer) -> list[str] | None:
    return None if answer.results is None else sorted(result["request"] for result in answer.results)


def disagreement(case: Trial, theirs: Answer, ours: Answer) -> str:
    for who, answer in (("the scheduler", theirs), ("Cardroom", ours)):
        if answer.results is not None and not case.allows(answer.results):
            return f"{who} gives what the brute force does not allow"
    if ours.alternatives != case.by_oracle().alternatives:
        return "Cardroom differs from the brute force"
    if ours.alternatives != theirs.alternatives and not case.may_lose_counters:
        return "Cardroom differs from the scheduler"
    return ""


@pytest.mark.parametrize("scheduler", [STOCK, KOORD])
def test_the_same_pods_fit(dra_live: DraLive, processes: Processes, scheduler: str) -> None:
    if scheduler == KOORD:
        koord_scheduler.install(dra_live.cluster)
    trials = [random_trial(seed, KINDS[scheduler]) for seed in range(FIRST_SEED, FIRST_SEED + PODS)]
    known = [
        *differences_of_both(),
        *(differences_of_1_35() if scheduler == KOORD else differences_of_1_34()),
    ]
    everything = trials + [difference.trial for difference in known]
    snapshot = store(dra_live, everything, scheduler)
    theirs = by_scheduler(dra_live, start_alone(dra_live, processes, scheduler, GATES[scheduler]), everything)
    assert {d.cause: requests_of(theirs[d.trial.name]) for d in known} == {d.cause: d.theirs for d in known}
    ours = by_cardroom(snapshot)

    problems, reached, tally = [], set(), Counter[str]()
    for case in trials:
        their, our = theirs[case.name], ours[case.name]
        if problem := disagreement(case, their, our):
            problems.append(case.name)
            print(f"{case.name}: {problem}\n  theirs: {their}\n  ours: {our}\n  {json.dumps(case.wanted)}")
        same = their.alternatives == our.alternatives
        tally["different" if not same else "both refuse" if our.results is None else "both fit"] += 1
        text = json.dumps([case.wanted, case.slices])
        reached |= {(word, our.results is None) for word in REACHED[scheduler] if word in text and same}
    print(dict(tally))
    assert problems == [], "their details are in the captured output"
    assert {d.cause: requests_of(ours[d.trial.name]) for d in known} == {d.cause: d.ours for d in known}
    if PODS >= DEFAULT_PODS and FIRST_SEED == 0:
        assert reached == {(word, refused) for word in REACHED[scheduler] for refused in (False, True)}
