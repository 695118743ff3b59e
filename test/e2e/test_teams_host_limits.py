"""Plans beside a scheduler that enforces the teams' quotas itself. These need neither scheduler."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import objects, teams
from harness.api import Json
from harness.dialects import KOORDINATOR, stored
from harness.koordinator import PERCENT
from harness.objects import GPU_CORES, hami_node
from harness.programs import plan
from harness.teams import capacity_quota, koordinator_claimant, koordinator_holders

Decide = Callable[..., Json]
REFUSED = "Pod speech/s is rejected in PreFilter because total ElasticQuota used is more than min"


@pytest.fixture
def decide(tmp_path: Path) -> Decide:
    """For the pending pod that comes last. Keywords are keys of `kubernetes`."""

    def run(*bodies: Json, **kubernetes: object) -> Json:
        (tmp_path / "config.json").write_text(json.dumps(teams.ON | {"kubernetes": kubernetes}))
        about = bodies[-1]["metadata"]
        return plan(*bodies, arguments=["--config", tmp_path / "config.json"])[
            f"{about['namespace']}/{about['name']}"
        ]

    return run


def unschedulable(message: str) -> list[Json]:
    return [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]


def holder(team: str, card: int, hours: float, priority: int = teams.PRIORITY, mib: int = 16000) -> Json:
    return stored(teams.holder(team, f"{team}{card}", card, hours, mib=mib, priority=0), priority)


def claimant(
    name: str = "s", *, refused: bool = False, scheduler: str = "capacity", mib: int = 16000
) -> Json:
    pod = stored(teams.claimant("speech", name, mib=mib, priority=0), teams.PRIORITY)
    pod["spec"]["schedulerName"] = scheduler
    if refused:
        pod["status"]["conditions"] = unschedulable(REFUSED)
    return pod


def pool_used_up() -> list[Json]:
    """Two cards are free, but the guarantees come to the two that vision has."""
    quotas = capacity_quota("vision", 1, 4), capacity_quota("speech", 1, 4)
    return [hami_node("n1", 4), *quotas, holder("vision", 0, 2), holder("vision", 1, 1)]


def test_sum_of_guarantees_binds_only_a_scheduler_with_capacity_scheduling(decide: Decide) -> None:
    cluster, evicted = pool_used_up(), ["vision/vision1"]
    assert decide(*cluster, claimant())["outcome"] == "PLACE"
    assert decide(*cluster, claimant(refused=True))["victims"] == evicted
    assert decide(*cluster, claimant(), capacitySchedulers=["capacity"])["victims"] == evicted
    witness = claimant("witness", refused=True, mib=99000)
    assert decide(*cluster, witness, claimant())["victims"] == evicted
    assert decide(*cluster, witness, claimant(scheduler="stock"))["outcome"] == "PLACE"


def test_its_max_counts_requests_and_not_shares(decide: Decide) -> None:
    own = holder("speech", 0, 1, priority=10, mib=4000)
    cluster = hami_node("n1", 4), capacity_quota("speech", 1, 1), capacity_quota("vision", 3, 3), own
    assert decide(*cluster, claimant(mib=4000))["outcome"] == "PLACE"
    assert decide(*cluster, claimant(mib=4000, refused=True))["victims"] == ["speech/speech0"]


@pytest.mark.parametrize("whose", ["claimant", "neighbour"])
@pytest.mark.parametrize("resource", [GPU_CORES, "memory"])
def test_resource_that_no_quota_lists_stops_every_eviction(decide: Decide, whose: str, resource: str) -> None:
    *cluster, neighbour, victim = pool_used_up()
    neighbour["spec"]["priority"], pod = 1000, claimant(refused=True)
    (pod if whose == "claimant" else neighbour)["spec"]["containers"][0]["resources"]["limits"][
        resource
    ] = "10"
    decision = decide(*cluster, neighbour, victim, pod)
    assert decision["outcome"] == "UNSCHEDULABLE" and resource in decision["reason"]


def under_koordinator(
    vision: int, search: int, *, age: float, vision_priority: int = teams.PRIORITY
) -> list[Json]:
    """vision has three cards, search two cheaper ones, and the numbers are their fair shares."""
    quotas = []
    for team, share in (("vision", vision), ("search", search), ("speech", 1)):
        quotas.append(teams.percent_quota(team, 1, 5))
        quotas[-1]["metadata"]["annotations"] = {teams.RUNTIME: json.dumps({PERCENT: str(100 * share)})}
    pods = *koordinator_holders("vision", [7, 5, 6]), *koordinator_holders("search", [0.1, 0.2], 3)
    for pod in pods[:3]:
        pod["spec"]["priority"] = vision_priority
    pod = stored(koordinator_claimant("speech", "s"), teams.PRIORITY)
    pod["metadata"]["creationTimestamp"] = objects.timestamp(age)
    return [*KOORDINATOR.node("n1", 5), *quotas, *pods, pod]


def codes_of(decision: Json) -> list[str]:
    return [reason["code"] for reason in decision["reasons"]]


def test_reclaim_takes_from_the_team_beyond_its_fair_share(decide: Decide) -> None:
    decision = decide(*under_koordinator(2, 2, age=0))
    assert decision["victims"] == ["default/vision1"] and "FAIR_SHARES" in codes_of(decision)
    decision = decide(*under_koordinator(3, 1, age=0))
    assert decision["victims"] == ["default/search3"] and "FAIR_SHARES" not in codes_of(decision)


def test_reclaim_waits_for_new_fair_shares_but_does_not_depend_on_them(decide: Decide) -> None:
    assert "QUOTA_SHARE_LAGS" in codes_of(decide(*under_koordinator(3, 2, age=-600)))
    assert decide(*under_koordinator(3, 2, age=60))["victims"] == ["default/search3"]
    assert decide(*under_koordinator(2, 2, age=60, vision_priority=1000))["victims"] == ["default/search3"]


def test_parent_at_its_fair_share_binds_once_the_scheduler_has_said_so(decide: Decide) -> None:
    """A card is free, and only the parent's share keeps the pod from it."""
    parent = teams.percent_quota("research", 2, 4, leaf=False)
    parent["metadata"]["annotations"] = {teams.RUNTIME: json.dumps({PERCENT: "200"})}
    quotas = [teams.percent_quota(team, 1, 4, "research") for team in ("vision", "speech")]
    cluster = *KOORDINATOR.node("n1", 3), parent, *quotas, *koordinator_holders("vision", [7, 6])
    pod = stored(koordinator_claimant("speech", "s"), teams.PRIORITY)
    assert decide(*cluster, pod)["outcome"] == "PLACE"
    pod["status"]["conditions"] = unschedulable("Insufficient quotas, quotaNameTopo: [research speech]")
    assert decide(*cluster, pod)["victims"] == ["default/vision1"]
