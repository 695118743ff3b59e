"""Gives the same seeded situations, in which a team wants its guarantee back, to Cardroom and to its peers.

    PYTHONPATH=test/e2e python3 test/bench/reclaim.py cardroom koord volcano volcano-gangs

harness/volcano.py and harness/koord_scheduler.py say where those schedulers are found.
"""

import argparse
import contextlib
import random
import tempfile
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from harness import koord_scheduler, koordinator, objects, teams, volcano, volcano_objects
from harness.api import NODES, PODS, Json, Kind
from harness.control_plane import ControlPlane
from harness.kubelet import Kubelet
from harness.live import Live, is_terminating
from harness.processes import Processes

NODE_COUNT, CARDS_PER_NODE = 4, 8
TEAMS = ("claiming", "vision", "speech", "search")
CARDS = NODE_COUNT * CARDS_PER_NODE
GUARANTEE = CARDS // len(TEAMS)
# Seconds for a scheduler to read a situation, to evict more once the claimant runs, and to do anything.
READING, AFTERMATH, PATIENCE = 0.5, 1.5, 4.0
PROBE = "probe"


@dataclass(frozen=True)
class Job:
    name: str
    team: str
    cards: int
    node: str = ""
    hours: float = 0


@dataclass(frozen=True)
class Situation:
    """Every card is taken. `running` begins with the oldest, and its names are in that order too."""

    nodes: Sequence[str]
    running: Sequence[Job]
    claimants: Sequence[Job]


def situation_of(seed: int, gang: bool) -> Situation:
    """The claiming team has at most two cards, and stays within its guarantee."""
    name = f"{'gang' if gang else 'pod'}{seed}"
    dice = random.Random(name)
    nodes = [f"{name}-n{index}" for index in range(NODE_COUNT)]
    places = []
    for node in nodes:
        free = CARDS_PER_NODE
        while free:
            cards = dice.choice([size for size in (1, 1, 1, 2, 2, 4) if size <= free])
            places.append((node, cards))
            free -= cards
    dice.shuffle(places)
    ages = sorted((dice.uniform(0.1, 23) for _ in places), reverse=True)
    owners = dice.choices(TEAMS[1:], weights=(3, 2, 2), k=len(places))
    if places[(own := dice.randrange(len(places)))][1] <= 2:
        owners[own] = TEAMS[0]
    running = [
        Job(f"{name}-r{index:02}", team, cards, node, hours)
        for index, ((node, cards), team, hours) in enumerate(zip(places, owners, ages))
    ]
    members, size = dice.choice([(2, 1), (4, 1), (2, 2), (3, 2)]) if gang else (1, dice.choice([1, 2, 4]))
    return Situation(nodes, running, [Job(f"{name}-c{index}", TEAMS[0], size) for index in range(members)])


@dataclass(frozen=True)
class Outcome:
    started: bool
    victims: Sequence[Job]
    below: int  # Teams that lost a pod, and were left with less than their guarantee.

    @property
    def gpu_hours(self) -> float:
        return sum(victim.cards * victim.hours for victim in self.victims)


class Contestant(ABC):
    """It runs through all situations, whose pods ask for whole cards of plain nodes."""

    scheduler_name: str
    group_kinds: Sequence[Kind] = ()

    def __init__(self, processes: Processes, cluster: ControlPlane, kubelet: Kubelet) -> None:
        self.processes, self.cluster, self.kubelet = processes, cluster, kubelet

    @abstractmethod
    def start(self) -> None:
        """With the teams' quotas."""

    @abstractmethod
    def join(self, team: str, pods: Sequence[Json]) -> list[Json]:
        """Puts pods that need each other in the team. Returns their group objects."""

    def before_claim(self) -> None:
        """Called once the situation stands."""

    def prod(self) -> None:
        """Called several times a second from then on."""

    def submit(self, jobs: Sequence[Job]) -> None:
        spec = {"schedulerName": self.scheduler_name}
        pods = [objects.pod(job.name, gpus=job.cards, priority=teams.PRIORITY, spec=spec) for job in jobs]
        for job, pod in zip(jobs, pods):
            if job.node:
                objects.running(pod, job.node, age_seconds=3600 * job.hours)
        self.cluster.add(*self.join(jobs[0].team, pods), *pods)

    def play(self, situation: Situation) -> Outcome:
        self.cluster.add(*(objects.plain_node(node, CARDS_PER_NODE) for node in situation.nodes))
        for job in situation.running:
            self.submit([job])
        self.before_claim()
        time.sleep(READING)
        assert self._phases().keys() == {job.name for job in situation.running}, "evicted before the claim"
        self.submit(situation.claimants)
        phases, changed = self._phases(), time.monotonic()
        while True:
            started = all(phases.get(job.name) == "Running" for job in situation.claimants)
            if time.monotonic() - changed > (AFTERMATH if started else PATIENCE):
                break
            time.sleep(0.1)
            self.prod()
            if (now := self._phases()) != phases:
                phases, changed = now, time.monotonic()
        self.clear()
        victims = [job for job in situation.running if job.name not in phases]
        left: Counter[str] = Counter()
        for job in situation.running:
            left[job.team] += job.cards * (job not in victims)
        return Outcome(started, victims, sum(left[team] < GUARANTEE for team in {v.team for v in victims}))

    def _phases(self) -> dict[str, str]:
        pods = self.cluster.api.list(PODS, labelSelector=f"!{PROBE}")
        return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in pods if not is_terminating(pod)}

    def clear(self) -> None:
        for kind in (PODS, *self.group_kinds, NODES):
            for namespace in {body["metadata"].get("namespace") for body in self.cluster.api.list(kind)}:
                self.cluster.api.call("DELETE", kind.path(namespace), {"gracePeriodSeconds": 0})


class Cardroom(Contestant):
    scheduler_name = "cardroom"

    def start(self) -> None:
        quotas = [teams.quota(team, GUARANTEE, CARDS) for team in TEAMS]
        Live(self.processes, self.cluster, self.kubelet).start(teams.definition(), *quotas, config=teams.ON)

    def join(self, team: str, pods: Sequence[Json]) -> list[Json]:
        for pod in pods:
            pod["metadata"]["namespace"] = team
        return koordinator.annotated_gang(pods[0]["metadata"]["name"], len(pods), pods) if pods[1:] else []


class Koordinator(Contestant):
    """It reclaims only by revoking what exceeds a fair share, which is off by default and waits 2 minutes."""

    scheduler_name = koord_scheduler.NAME
    _prodded = 0.0

    def start(self) -> None:
        koord_scheduler.install(self.cluster)
        self.cluster.add(*(teams.koordinator_quota(team, GUARANTEE, CARDS) for team in TEAMS))

    def before_claim(self) -> None:
        """It keeps a pod as it first saw it. Only a new process knows the start times, and spares the old."""
        revoking = koord_scheduler.with_quota_arguments(
            monitorAllQuotas=True, delayEvictTime="1s", revokePodInterval="100ms"
        )
        self._scheduler = koord_scheduler.start(
            self.processes,
            self.cluster,
            coscheduling={"enablePreemption": True},
            amend=lambda config: revoking(config) | {"podMaxBackoffSeconds": 1},
        )

    def clear(self) -> None:
        self._scheduler.kill()
        super().clear()

    def prod(self) -> None:
        """It refreshes a fair share every 10 s, and when it tries a pod of that quota. With the wait cut to
        1 s it would revoke by stale shares, so it is given pods that ask for nothing and fit nowhere."""
        if time.monotonic() - self._prodded < 0.2:
            return
        self._prodded = time.monotonic()
        self.cluster.api.call("DELETE", f"{PODS.path('default')}?labelSelector={PROBE}")
        spec = {"schedulerName": self.scheduler_name, "nodeSelector": {PROBE: "nowhere"}}
        for team in TEAMS:
            probe = objects.pod(f"{PROBE}-{team}", labels={PROBE: "true"}, spec=spec)
            self.cluster.add(teams.in_koordinator_quota(team, probe))

    def join(self, team: str, pods: Sequence[Json]) -> list[Json]:
        for pod in pods:
            teams.in_koordinator_quota(team, pod)
        return koordinator.annotated_gang(pods[0]["metadata"]["name"], len(pods), pods) if pods[1:] else []


class Volcano(Contestant):
    """A queue's `deserved` can be lent and reclaimed. Its `guarantee` cannot be lent at all."""

    scheduler_name = "volcano"
    group_kinds = [volcano_objects.POD_GROUPS]
    action = "reclaim"

    def start(self) -> None:
        volcano.install_crds(self.cluster)
        limits = {"deserved": {objects.GPU: str(GUARANTEE)}, "capability": {objects.GPU: str(CARDS)}}
        self.cluster.add(*(volcano_objects.queue(team, "Open", **limits) for team in TEAMS))
        # With gang's vote, a job of one pod is never a victim.
        plugins: list[Json] = [{"name": "priority"}, {"name": "gang", "enableReclaimable": False}]
        plugins += [{"name": name} for name in ("conformance", "predicates", "capacity", "nodeorder")]
        config = {"actions": f"allocate, {self.action}, backfill", "tiers": [{"plugins": plugins}]}
        volcano.start_vc_scheduler(self.processes, self.cluster, yaml.safe_dump(config), period="300ms")

    def join(self, team: str, pods: Sequence[Json]) -> list[Json]:
        name = pods[0]["metadata"]["name"]
        for pod in pods:
            pod["metadata"]["annotations"][volcano_objects.GROUP_NAME] = name
        return [volcano_objects.pod_group(name, len(pods), priority=teams.PRIORITY, queue=team)]


class VolcanoForGangs(Volcano):
    action = "gangreclaim"


CONTESTANTS: dict[str, type[Contestant]] = {
    "cardroom": Cardroom,
    "koord": Koordinator,
    "volcano": Volcano,
    "volcano-gangs": VolcanoForGangs,
}


def report(title: str, results: dict[str, list[Outcome]]) -> None:
    by_all = [all(outcome.started for outcome in row) for row in zip(*results.values())]
    print(f"{title}: {len(by_all)} situations; in {sum(by_all)}, the claimant starts under every scheduler")
    print("scheduler | starts | victims | in vain | teams below min | GPU-hours lost | where all start")
    for name, outcomes in results.items():
        figures = (
            sum(outcome.started for outcome in outcomes),
            sum(len(outcome.victims) for outcome in outcomes),
            sum(len(outcome.victims) for outcome in outcomes if not outcome.started),
            sum(outcome.below for outcome in outcomes),
            round(sum(outcome.gpu_hours for outcome in outcomes)),
            round(sum(outcome.gpu_hours for outcome, counts in zip(outcomes, by_all) if counts)),
        )
        print(name, *figures, sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("schedulers", nargs="+", choices=CONTESTANTS)
    parser.add_argument("--seeds", type=int, default=12, help="situations for a pod, and as many for a gang")
    parser.add_argument("--verbose", action="store_true", help="show each situation's victims")
    arguments = parser.parse_args()
    results: dict[bool, dict[str, list[Outcome]]] = {False: {}, True: {}}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(ControlPlane(Path(folder, "control-plane"))) as cluster,
    ):
        for name in arguments.schedulers:
            cluster.wipe()
            with (
                contextlib.closing(Kubelet(cluster.api)) as kubelet,
                contextlib.closing(Processes(Path(folder, name))) as processes,
            ):
                contestant = CONTESTANTS[name](processes, cluster, kubelet)
                contestant.start()
                for gang, seed in ((gang, seed) for gang in results for seed in range(arguments.seeds)):
                    situation = situation_of(seed, gang)
                    outcome = contestant.play(situation)
                    results[gang].setdefault(name, []).append(outcome)
                    if arguments.verbose:
                        wanted = [job.cards for job in situation.claimants]
                        lost = [f"{v.name} {v.team} {v.cards}x{v.hours:.1f}h" for v in outcome.victims]
                        print(name, wanted, "starts" if outcome.started else "waits", lost)
    report("A pod", results[False])
    report("A gang", results[True])


if __name__ == "__main__":
    main()
