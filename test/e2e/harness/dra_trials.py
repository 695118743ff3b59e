"""One pending pod on one node with DRA devices, and what a real scheduler and Cardroom each give it.

Every trial has a node of its own, so any number share one cluster.
"""

import copy
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from . import dra, koord_scheduler, objects
from .api import PODS, Json, Kind
from .dra_live import STOCK, DraLive
from .dra_oracle import Allocator
from .live import refusal_of
from .passed_nodes import list_once_cached
from .processes import Process, Processes
from .programs import by_pod, ctl_on
from .random_claims import SHARED, WHOLE, Dice
from .scheduler import start_scheduler
from .waiting import TIMEOUT


@dataclass(frozen=True)
class Answer:
    results: list[Json] | None  # None if the pod does not fit.
    why_not: str = ""

    @property
    def alternatives(self) -> set[str] | None:
        """Of the first request. Those of a later one depend on which devices the first was given."""
        requests = {result["request"] for result in self.results or []}
        return None if self.results is None else {name for name in requests if name.startswith("gpu/")}


@dataclass
class Trial:
    """The node and the pod have this name. `extended` is what each container asks of nvidia.com/gpu."""

    name: str
    slices: list[Json]
    claims: list[Json]
    holders: list[tuple[Json, list[Json]]] = field(default_factory=list)
    extended: Sequence[int] = ()
    by_rules: bool = False  # The taints of the slices are published as DeviceTaintRules.

    @property
    def held(self) -> list[Json]:
        return [result for _, results in self.holders for result in results]

    @property
    def wanted(self) -> list[Json]:
        """The claims, with one that stands for the extended resources."""
        requests = [dra.request(count=count, name=f"c{index}") for index, count in enumerate(self.extended)]
        return self.claims + ([dra.claim("extended", *requests)] if requests else [])

    @property
    def may_lose_counters(self) -> bool:
        """Kubernetes keeps the counters of a partition that it rejects for a taint or a constraint."""
        devices = [device for body in self.slices for device in body["spec"]["devices"]]
        partitions = [device for device in devices if "consumesCounters" in device]
        constrained = any("constraints" in claim["spec"]["devices"] for claim in self.claims)
        return any(constrained or "taints" in device for device in partitions)

    def by_oracle(self) -> Answer:
        return Answer(next(Allocator(self.slices).allocations(self.wanted, self.held), None))

    def allows(self, results: Sequence[Json]) -> bool:
        return Allocator(self.slices).allows(self.wanted, self.held, results)

    def objects(self) -> list[Json]:
        """All pods have one priority, so none is a victim. Their namespace allows admin access."""
        found = [objects.plain_node(self.name), *copy.deepcopy(self.slices)]
        if self.by_rules:
            found += [
                dra.taint_rule(self.name, body["spec"]["driver"], device["name"], *device.pop("taints"))
                for body in found[1:]
                for device in body["spec"]["devices"]
                if "taints" in device
            ]
        for claim, results in self.holders:
            name = claim["metadata"]["name"]
            running = objects.running(dra.pod(name, [name]), self.name)
            found += [running, dra.allocated(claim, self.name, results, [running])]
        pod = dra.pod(self.name, [claim["metadata"]["name"] for claim in self.claims])
        pod["spec"]["nodeSelector"] = {"kubernetes.io/hostname": self.name}
        pod["spec"]["containers"] += [objects.container(f"c{i}", gpus=n) for i, n in enumerate(self.extended)]
        for body in (found := [*found, *self.claims, pod]):
            if "namespace" in body["metadata"]:
                body["metadata"]["namespace"] = dra.ADMIN_NAMESPACE
        return found


def _give_admin_access(dice: Dice, claim: Json, results: Sequence[Json] = ()) -> None:
    for request in claim["spec"]["devices"]["requests"]:
        if "exactly" in request and dice.chance(0.2):
            for marked in (request["exactly"], *(r for r in results if r["request"] == request["name"])):
                marked["adminAccess"] = True


def random_trial(seed: int, kinds: Sequence[str]) -> Trial:
    """On one of these kinds of card. Only if they have shared ones does it need DRAConsumableCapacity.

    Of the differences that test_dra_same_as_scheduler.py lists, it reaches only `may_lose_counters`.
    """
    dice, name = Dice(seed), f"t{seed}"
    dice.consumable, dice.all_as_alternative = SHARED in kinds, False
    kind = dice.choice(kinds)
    dice.taints = dice.choice([0, 0.2])
    slices = dice.slices(name, kind, 6 if kind == WHOLE else 4)
    holders = dice.holders(name, kind, Allocator(slices), dice.randint(0, 2 if kind == WHOLE else 4))
    trial = Trial(name, slices, [dice.claim(f"{name}-a", [kind])], holders, by_rules=dice.chance(0.3))
    if kind == WHOLE and dice.chance(0.15):
        trial.extended = [dice.randint(1, 2) for _ in range(dice.randint(1, 2))]
        trial.claims = dice.choice([[], trial.claims])
    elif dice.chance(0.15):
        trial.claims.append(dra.claim(f"{name}-b", dice.card_request(kind)))
    elif kind == WHOLE:
        _give_admin_access(dice, trial.claims[0], [])
        for claim, results in holders:
            _give_admin_access(dice, claim, results)
    return trial


def store(live: DraLive, trials: Sequence[Trial], scheduler: str) -> list[Json]:
    """Returns the objects as the API server has them."""
    live.scheduler_name = scheduler
    bodies = [*dra.classes(extended=objects.GPU), *(body for trial in trials for body in trial.objects())]
    live.add(*bodies)
    kinds = {body["kind"]: Kind.of(body) for body in bodies}
    return [
        {"apiVersion": kind.api_version, "kind": name, **item}
        for name, kind in kinds.items()
        for item in list_once_cached(live.api, kind)
    ]


def start_alone(live: DraLive, processes: Processes, scheduler: str, gates: str) -> Process:
    """Either scheduler as it comes."""
    flags = [f"--feature-gates={gates}"]
    if scheduler == STOCK:
        return start_scheduler(processes, live.cluster, flags=flags, podMaxBackoffSeconds=1)
    return koord_scheduler.start(processes, live.cluster, flags=[f"{flags[0]},DRADeviceTaintRules=true"])


def by_scheduler(live: DraLive, scheduler: Process, trials: Sequence[Trial]) -> dict[str, Answer]:
    def all_tried() -> bool:
        pending = live.api.list(PODS, fieldSelector="spec.nodeName=")
        return all(map(refusal_of, pending))

    scheduler.wait_until("trying every pod", all_tried, TIMEOUT + len(trials) / 10)
    pods = {pod["metadata"]["name"]: pod for pod in live.api.list(PODS)}
    claims = {claim["metadata"]["name"]: claim for claim in live.api.list(dra.CLAIMS)}

    def answer(pod: Json) -> Answer:
        if not pod["spec"].get("nodeName"):
            return Answer(None, refusal_of(pod))
        return Answer([result for name in dra.claim_names_of(pod) for result in dra.results_of(claims[name])])

    return {trial.name: answer(pods[trial.name]) for trial in trials}


def by_cardroom(snapshot: Sequence[Json]) -> dict[str, Answer]:
    ran = ctl_on(snapshot, "plan", "-o", "json")
    assert ran.err == ""
    return {pod.partition("/")[2]: _answer(decision) for pod, decision in by_pod(ran).items()}


def _answer(decision: Json) -> Answer:
    if not decision["node"]:
        return Answer(None, decision["reason"])
    assert decision["victims"] == [], decision
    devices = (device for claim in decision["claims"] for device in claim["devices"])
    return Answer(
        [device | ({"shareID": str(uuid.uuid4())} if device["shared"] else {}) for device in devices]
    )
