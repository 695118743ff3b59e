"""Affinity, spread, volumes, racks and jobs without a gang, under each real scheduler.

Volcano and koord-scheduler are skipped unless harness/volcano.py and harness/koord_scheduler.py find them.
"""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

import pytest

from harness import storage
from harness.control_plane import ControlPlane
from harness.hosts import Host, KoordScheduler, KubeScheduler, Volcano
from harness.kubelet import Kubelet
from harness.processes import Processes
from harness.situations import HOST, SITUATIONS, ZONE, Node, Pod, Situation, rather_avoiding, spreading
from harness.waiting import wait_for

HOSTS: dict[str, type[Host]] = {"kube": KubeScheduler, "volcano": Volcano, "koord": KoordScheduler}
# Seconds. By then the server has taken a job for complete, and has adopted a pod that no call was about.
PATIENCE = 5


def only(name: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("host", [name], indirect=True)


@pytest.fixture(params=HOSTS)
def host(
    request: pytest.FixtureRequest, processes: Processes, cluster: ControlPlane, kubelet: Kubelet
) -> Iterator[Host]:
    with contextlib.closing(HOSTS[request.param](processes, cluster, kubelet)) as made:
        yield made


def expect_start(host: Host, situation: Situation) -> None:
    host.wait_until_started(situation.pending)
    host.check(evicted=situation.victims)
    if situation.in_rack:
        assert len({host.node_of(pod.name)[0] for pod in situation.pending}) == 1


def expect_nothing(host: Host, situation: Situation, reason: str = "") -> None:
    """For PATIENCE, unless the server gives its reason."""
    if reason:
        wait_for(reason, lambda: reason in host.reasons(), describe=host.reasons)
    else:
        time.sleep(PATIENCE)
    host.check(pending=[pod.name for pod in situation.pending])


@pytest.mark.parametrize("name", [name for name, situation in SITUATIONS.items() if situation.starts])
def test_starts_with_the_cheapest_victims(host: Host, name: str) -> None:
    situation = SITUATIONS[name]
    host.begin(situation)
    if isinstance(host, Volcano) and situation.in_rack and situation.victims:
        # Its preempt action skips a job with a networkTopology.
        expect_nothing(host, situation)
    else:
        expect_start(host, situation)


@only("kube")
def test_pod_is_adopted_from_a_scheduler_that_has_called_before(host: Host) -> None:
    situation = SITUATIONS["anti-affinity by zone, with no call"]
    host.begin(replace(situation, pending=[Pod("first", 0)]), config={})
    host.wait_until_refused("first")
    host.delete("first")
    host.add_pods(situation.pending)
    expect_start(host, situation)


def test_missing_claim_evicts_nobody_until_it_appears(host: Host) -> None:
    situation = SITUATIONS["volume claim that is missing"]
    host.begin(situation)
    expect_nothing(host, situation)
    host.submit(*storage.bound("data", (ZONE, "b")))
    expect_start(host, replace(situation, victims=["dear"]))


def test_job_evicts_nobody_until_all_of_it_fits(host: Host) -> None:
    situation = SITUATIONS["job that fits in part"]
    host.begin(situation)
    expect_nothing(host, situation, "1 of 2")
    host.add_node(Node("c1"))
    expect_start(host, replace(situation, victims=["cheap"]))


@only("koord")
def test_nobody_is_evicted_for_a_rack_that_coscheduling_cannot_plan(host: KoordScheduler) -> None:
    """It lets the first member through, and fails the second for want of a plan of its own."""
    situation = SITUATIONS["rack in the scheduler's terms"]
    host.knows_racks = False
    host.begin(situation)
    wait_for("the reason", lambda: "awareNetworkTopology" in host.reasons(), describe=host.reasons)
    time.sleep(PATIENCE)
    assert host.running() == sorted(pod.name for pod in situation.running)


@only("kube")
def test_preferences_decide_the_node(host: Host) -> None:
    host.begin(Situation([Node("a1", 2), Node("b1", 2)], [Pod("web-0", node="a1")], [], []))
    for pod, node in (
        (Pod("web-packed"), "a1"),
        (Pod("web-spread", spec=spreading("web", ZONE, "ScheduleAnyway")), "b1"),
        (Pod("web-apart", spec=rather_avoiding("web", HOST)), "b1"),
    ):
        host.add_pods([pod])
        assert host.node_of(pod.name) == node, pod.name
        host.check()
        host.delete(pod.name)


@only("kube")
def test_server_evicts_nobody_for_a_claim_until_it_may_read_claims(host: Host) -> None:
    situation = SITUATIONS["volume in one zone"]
    host.rights.let_read(storage.CLAIMS.plural, False)
    host.begin(situation)
    expect_nothing(host, situation, "may not read persistentvolumeclaims")
    host.rights.let_read(storage.CLAIMS.plural, True)
    expect_start(host, situation)
