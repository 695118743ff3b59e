"""Teams' guarantees under a stock kube-scheduler. A pod's name ends in the card that it has."""

import contextlib

import pytest

from harness import teams
from harness.api import PODS, Json
from harness.koordinator import annotated_gang
from harness.live import Live, deletion, hold_of
from harness.objects import CHECKPOINT, GPU, hami_node, timestamp
from harness.processes import Processes
from harness.replicas import Replicas
from harness.teams import ON, claimant, holder, holders, quota
from harness.waiting import wait_for


@pytest.fixture(autouse=True)
def quota_kind(live: Live) -> None:
    live.add(teams.definition())


def all_lent(cpu: str = "") -> list[Json]:
    """Each team is guaranteed two of four cards, and vision has all. vision2 is the youngest."""
    lent = holders("vision", [7, 6, 0.2, 4], cpu=cpu)
    return [hami_node("n1", 4, cpu="4"), quota("vision", 2, 4), quota("speech", 2, 4), *lent]


def test_pod_reclaims_the_cheapest_card_and_the_replacement_evicts_nobody(live: Live) -> None:
    live.kubelet.termination_delay = None
    live.start(*all_lent(), config=ON)
    live.add(claimant("speech", "s"))
    live.wait_until_terminating("vision2")
    live.add(claimant("vision", "again"))
    live.wait_until_refused("again")
    live.kubelet.end("vision2", "vision")
    live.node_of("s")
    live.add(claimant("vision", "and-again"))
    live.wait_until_refused("and-again")
    live.check(evicted=["vision2"], pending=["again", "and-again"])


def test_pod_that_also_lacks_cpu_reclaims(live: Live) -> None:
    """The scheduler finds no pod of lower priority, so it makes no call at all."""
    live.start(*all_lent(cpu="1"), config=ON | {"admission": {"schedulerName": "cardroom"}})
    live.add(claimant("speech", "s", cpu="1"))
    live.check(evicted=["vision2"])


def test_gang_reclaims_from_each_team_only_what_it_has_borrowed(live: Live) -> None:
    quotas = [quota(team, 2, 6) for team in ("vision", "search", "speech")]
    lent = [*holders("vision", [0.1, 0.2, 0.3]), *holders("search", [9, 5, 7], first_card=3)]
    live.start(hami_node("n1", 6), *quotas, *lent, config=ON)
    members = [claimant("speech", f"s{index}") for index in range(2)]
    annotated_gang("g", 2, members)
    live.add(*members)
    live.check(evicted=["vision0", "search4"])


def test_max_holds_in_real_shares_and_follows_an_edit(live: Live) -> None:
    live.start(hami_node("n1", 4), quota("speech", 0, 1), config=ON)
    live.add(*(claimant("speech", f"half{index}", mib=8000) for index in range(2)))
    live.check()
    live.add(claimant("speech", "more", mib=1000))
    live.wait_until_refused("more", "speech")
    live.check(pending=["more"])
    live.api.patch(teams.QUOTAS, "speech", {"spec": {"max": {GPU: "2"}}}, "speech")
    live.check()


def test_priority_takes_no_team_below_its_min_until_that_is_lowered(live: Live) -> None:
    lowly = [holder("vision", f"vision{card}", card, 1 + card, priority=1) for card in range(2)]
    live.start(hami_node("n1", 2), quota("vision", 2, 2), quota("speech", 0, 2), *lowly, config=ON)
    live.add(claimant("speech", "s", priority=1000), claimant("default", "no-team", priority=900))
    for name in ("s", "no-team"):
        live.wait_until_refused(name)
    live.check(pending=["s", "no-team"])
    live.delete("no-team")
    live.api.patch(teams.QUOTAS, "vision", {"spec": {"min": {GPU: "1"}}}, "vision")
    live.check(evicted=["vision0"])


def test_contradictory_quota_is_named_and_evicts_nobody_until_mended(live: Live) -> None:
    live.start(
        hami_node("n1", 2),
        quota("vision", 0, 2),
        quota("speech", 2, 1),
        *holders("vision", [2, 1]),
        config=ON,
    )
    live.add(claimant("speech", "s", priority=1000))
    said = live.wait_until_refused("s", "ElasticQuota")
    assert all(word in said for word in ("speech", "spec.min", "spec.max")), said
    live.check(pending=["s"])
    live.api.patch(teams.QUOTAS, "speech", {"spec": {"min": {GPU: "1"}}}, "speech")
    live.check(evicted=["vision1"])


@pytest.mark.parametrize("evicted_first", [False, True], ids=["before the eviction", "after it"])
def test_reclaim_survives_a_failover(live: Live, processes: Processes, evicted_first: bool) -> None:
    live.kubelet.termination_delay = None
    live.add(*all_lent())
    live.rights.use_teams()
    with contextlib.closing(Replicas(live, processes, ON | {"kubernetes": {"leaseTime": "5s"}})) as replicas:
        leader = replicas.leader()
        live.start_scheduler()
        if not evicted_first:
            leader.tap.delay(deletion())
        live.add(claimant("speech", "s"))
        live.wait_until("s", "held", hold_of)
        if evicted_first:
            live.wait_until_terminating("vision2")
        leader.server.process.kill()
        # With a choice of its own, the successor would now take this one.
        checkpoint = {"metadata": {"annotations": {CHECKPOINT: timestamp()}}}
        live.api.patch(PODS, "vision0", checkpoint, "vision")
        wait_for("the successor", replicas.other(leader).serves)
        live.wait_until_terminating("vision2")
        live.kubelet.end("vision2", "vision")
        live.check(evicted=["vision2"])
        assert len(replicas.other(leader).tap.written(deletion())) == int(not evicted_first)


def test_with_teams_off_quotas_are_neither_watched_nor_kept(live: Live) -> None:
    live.start(hami_node("n1", 1), quota("vision", 1, 1), quota("speech", 0, 0), *holders("vision", [1]))
    watched = [watch["resource"] for watch in live.server.call("Cluster/GetStatus", {})["watches"]]
    assert "pods" in watched and "elasticquotas.scheduling.x-k8s.io" not in watched
    live.add(claimant("speech", "s", priority=100))
    live.check(evicted=["vision0"])
