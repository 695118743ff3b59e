"""Teams under the real koord-scheduler, which enforces the same quotas. Skipped without it."""

import contextlib
import json
from collections.abc import Callable, Iterator

import pytest

from harness import koord_scheduler, koordinator, objects, teams
from harness.api import Json
from harness.control_plane import ControlPlane
from harness.dialects import KOORDINATOR
from harness.koordinator import PERCENT
from harness.kubelet import Kubelet
from harness.processes import Processes
from harness.stack import Stack
from harness.teams import RUNTIME
from harness.teams import koordinator_claimant as claimant
from harness.teams import koordinator_holders as holders
from harness.teams import percent_quota as quota
from harness.waiting import wait_for

Start = Callable[..., None]


@pytest.fixture
def stack(cluster: ControlPlane, kubelet: Kubelet, processes: Processes) -> Iterator[Stack]:
    koord_scheduler.install(cluster)
    with contextlib.closing(Stack(processes, cluster, kubelet, koord_scheduler.NAME)) as unstarted:
        yield unstarted


@pytest.fixture
def start(stack: Stack, processes: Processes) -> Start:
    """Keywords are arguments of the ElasticQuota plugin."""

    def run(cards: int, *given: Json, **arguments: object) -> None:
        stack.submit(*KOORDINATOR.node("n1", cards), *given)
        stack.start_server(config=teams.ON | {"admission": {"schedulerName": koord_scheduler.NAME}})
        amend = koord_scheduler.with_quota_arguments(**arguments)
        koord_scheduler.start(processes, stack.cluster, stack.shim.url, amend=amend)

    return run


def wait_until_within_shares(stack: Stack) -> None:
    """Then koord-scheduler has nothing to revoke."""

    def beyond() -> list[Json]:
        def exceeds(body: Json) -> bool:
            share = json.loads(objects.annotations_of(body).get(RUNTIME, "{}")).get(PERCENT, "0")
            used = body.get("status", {}).get("used", {}).get(PERCENT, "0")
            return koordinator.quantity(used) > koordinator.quantity(share)

        return list(filter(exceeds, stack.api.list(teams.KOORDINATOR_QUOTAS, "default")))

    wait_for("every quota to be within its fair share", lambda: not beyond(), describe=beyond)


@pytest.mark.parametrize(("members", "evicted"), [(1, ["vision2"]), (2, ["vision2", "vision3"])])
def test_pod_and_gang_reclaim(stack: Stack, start: Start, members: int, evicted: list[str]) -> None:
    start(4, quota("vision", 2, 4), quota("speech", 2, 4), *holders("vision", [7, 6, 0.2, 4]))
    pods = [claimant("speech", f"s{index}") for index in range(members)]
    koordinator.annotated_gang("g", members, pods * (members > 1))
    stack.submit(*pods)
    stack.check(evicted=evicted)
    stack.submit(claimant("vision", "again"))
    stack.wait_until_refused("again")
    stack.check(evicted=evicted, pending=["again"])


@pytest.mark.parametrize("checks_parents", [False, True], ids=["by default", "with parents checked"])
def test_team_reclaims_from_its_sibling_and_not_from_a_department_at_its_guarantee(
    stack: Stack, start: Start, checks_parents: bool
) -> None:
    """`search` is above its own guarantee, and its pods are the cheapest."""
    research = quota("research", 2, 4, leaf=False), *(
        quota(team, 1, 4, "research") for team in ("vision", "speech")
    )
    product = quota("product", 2, 4, leaf=False), *(
        quota(team, 1, 4, "product") for team in ("search", "shop")
    )
    pods = *holders("vision", [7, 6]), *holders("search", [0.1, 0.2], 2)
    start(4, *research, *product, *pods, enableCheckParentQuota=checks_parents)
    stack.submit(claimant("speech", "s"))
    stack.check(evicted=["vision1"])


def test_reclaim_leaves_nothing_for_the_scheduler_to_revoke(stack: Stack, start: Start) -> None:
    """Both have borrowed, and search's pods are cheaper. But with the claimant, only vision is beyond its
    fair share, and it would stay so, since the replacement of search's pod would ask for the share of that.
    """
    quotas = [quota(team, 1, 5) for team in ("vision", "search", "speech")]
    pods = *holders("vision", [7, 5, 6]), *holders("search", [0.1, 0.2], 3)
    start(5, *quotas, *pods, monitorAllQuotas=True, delayEvictTime="25s")
    stack.submit(claimant("speech", "s"))
    stack.node_of("s")
    stack.submit(claimant("vision", "again"))
    stack.wait_until_refused("again", "Insufficient quotas")
    wait_until_within_shares(stack)
    stack.check(evicted=["vision1"], pending=["again"])


def test_pod_that_the_scheduler_has_revoked_is_awaited(stack: Stack, start: Start, kubelet: Kubelet) -> None:
    """The server is away until then, and would have chosen another."""
    kubelet.termination_delay = None
    pods = holders("vision", [7, 1])
    pods[0]["metadata"]["annotations"][objects.CHECKPOINT] = objects.timestamp()
    start(2, quota("vision", 1, 2), quota("speech", 1, 2), *pods, monitorAllQuotas=True, delayEvictTime="3s")
    stack.server.process.kill()
    stack.submit(claimant("speech", "s"))
    stack.wait_until_terminating("vision1")
    stack.server.process.start()
    assert stack.wait_until_nominated("s") == "n1"
    kubelet.end("vision1")
    stack.check(evicted=["vision1"])


def test_higher_priority_preempts_within_a_quota_that_is_full(stack: Stack, start: Start) -> None:
    """The scheduler refuses the pod, and names the victim through `preempt`. vision's pod is cheaper."""
    start(
        2, quota("vision", 1, 2), quota("speech", 1, 2), *holders("vision", [0.1]), *holders("speech", [9], 1)
    )
    stack.submit(claimant("speech", "s", 100))
    stack.check(evicted=["speech1"])
