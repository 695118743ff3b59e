"""Beside the real CapacityScheduling. Skipped unless harness/plugins_scheduler.py is told where it is."""

from collections.abc import Callable

import pytest

from harness import plugins_scheduler, teams
from harness.api import Json
from harness.koordinator import annotated_gang
from harness.live import Live
from harness.objects import CHECKPOINT, GPU_MEMORY, hami_node, timestamp
from harness.processes import Processes
from harness.teams import ON, claimant, holder, holders
from harness.teams import capacity_quota as quota

Start = Callable[..., None]
LISTED = {"kubernetes": {"capacitySchedulers": ["cardroom"]}}
OVER_THE_SUM = "total ElasticQuota used is more than min"


@pytest.fixture
def start(live: Live, processes: Processes) -> Start:
    plugins_scheduler.install(live.cluster)

    def run(*given: Json, config: Json = ON) -> None:
        live.add(*given)
        live.start_server(config=config)
        plugins_scheduler.start(processes, live)

    return run


def gang(count: int) -> list[Json]:
    members = [claimant("speech", f"s{index}") for index in range(count)]
    annotated_gang("g", count, members)
    return members


@pytest.mark.parametrize("config", [ON, ON | LISTED], ids=["told by its refusal", "listed"])
def test_reclaim_costs_one_victim_which_is_cardrooms(live: Live, start: Start, config: Json) -> None:
    """The plugin would take the youngest, vision2. Checkpoints are nothing to it."""
    lent = holders("vision", [7, 6, 0.2, 4])
    lent[1]["metadata"]["annotations"][CHECKPOINT] = timestamp()
    start(hami_node("n1", 4), quota("vision", 2, 4), quota("speech", 2, 4), *lent, config=config)
    live.add(claimant("speech", "s"))
    live.node_of("s")
    live.add(claimant("vision", "again"))
    live.wait_until_refused("again", OVER_THE_SUM)
    live.check(evicted=["vision1"], pending=["again"])


def test_gang_reclaims(live: Live, start: Start) -> None:
    start(
        hami_node("n1", 4), quota("vision", 2, 4), quota("speech", 2, 4), *holders("vision", [7, 6, 0.2, 4])
    )
    live.add(*gang(2))
    live.check(evicted=["vision2", "vision3"])


def test_free_card_is_not_held_while_the_sum_of_guarantees_is_used_up(live: Live, start: Start) -> None:
    start(hami_node("n1", 4), quota("vision", 1, 4), quota("speech", 1, 4), *holders("vision", [2, 1]))
    live.add(claimant("speech", "s"))
    live.check(evicted=["vision1"])


def test_victim_in_no_team_would_not_help(live: Live, start: Start) -> None:
    cheap = holder("default", "cheap", 2, 0, priority=1)
    start(hami_node("n1", 3), quota("vision", 1, 4), quota("speech", 1, 4), *holders("vision", [2, 1]), cheap)
    live.add(claimant("speech", "s"))
    live.check(evicted=["vision1"])


@pytest.mark.parametrize("config", [ON, {}], ids=["teams on", "teams off"])
def test_max_by_requests_evicts_only_within_the_team(live: Live, start: Start, config: Json) -> None:
    """By real shares both pods of speech would fit its max, and the room of `cheap` would do."""
    own = holder("speech", "own", 0, 1, mib=4000, priority=10)
    others = holder("default", "big", 0, 1, mib=4000, priority=200), holder(
        "default", "cheap", 0, 0, mib=8000, priority=1
    )
    start(hami_node("n1", 1), quota("speech", 1, 1), quota("vision", 3, 3), own, *others, config=config)
    live.add(claimant("speech", "s", mib=4000))
    live.check(evicted=["own"])


def test_nobody_is_evicted_for_a_resource_that_no_quota_grants(live: Live, start: Start) -> None:
    """These list no nvidia.com/gpumem."""
    quotas = teams.quota("vision", 1, 2), teams.quota("speech", 1, 2)
    start(hami_node("n1", 2), *quotas, *holders("vision", [2, 1]))
    live.add(claimant("speech", "s"))
    live.wait_until_refused("s", OVER_THE_SUM)
    live.wait_for_log(f"speech/s: refused: .*too little {GPU_MEMORY}")
    live.check(pending=["s"])


def test_gang_evicts_only_if_the_plugin_would_let_all_of_it_in(live: Live, start: Start) -> None:
    """Each member alone passes, and the real shares of both are within the team's max."""
    cheap = [holder("default", f"cheap{card}", card, 1, priority=1) for card in range(2)]
    start(hami_node("n1", 2), quota("speech", 1, 2), *cheap, config=ON | LISTED)
    live.add(*gang(2))
    live.wait_until_refused("s1", "sum of every ElasticQuota's min")
    live.check(pending=["s0", "s1"])
    live.add(quota("vision", 1, 2))
    live.check(evicted=["cheap0", "cheap1"])
