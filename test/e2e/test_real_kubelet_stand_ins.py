"""The stand-in device plugins do what the real ones do. Cardroom takes no part.

Each test runs on both, and is skipped unless the variables name the real programs.
"""

import json
import math

import pytest

from harness.api import PODS, Json
from harness.device_plugins import Share
from harness.hami_plugin import annotate, encode
from harness.objects import HAMI_ALLOCATED, HAMI_LOCK, HAMI_REGISTER, HAMI_TO_ALLOCATE
from harness.objects import annotations_of, card_id, pod, timestamp
from harness.processes import path_from
from harness.real_node import nvidia_peers, peer_plugin
from harness.real_node.cards import MIG_1G, MIG_2G, MIG_3G, WITH_MIG, Instance
from harness.real_node.cluster import RealCluster
from harness.real_node.containers import stopping_in
from harness.real_node.counted import ONE_REPLICA_ONLY, Counted
from harness.real_node.mig_hand_off import CANNOT_DESTROY, CANNOT_RECORD, cores_of, entries_of, mig_fields
from harness.vendors import MIG_RECORD
from harness.waiting import wait_for

LAYOUT = [MIG_2G, MIG_1G, MIG_1G, MIG_3G]
HALVES = [MIG_3G, MIG_3G]
SETUPS = {
    "whole cards": Counted(),
    "time-slicing": Counted(sharing="time-slicing", replicas=4),
    "time-slicing, renamed": Counted(sharing="time-slicing", replicas=4, renamed=True),
    "time-slicing, one replica": Counted(sharing="time-slicing", replicas=4, one_replica=True),
    "time-slicing, MIG ignored": Counted([LAYOUT, LAYOUT], "none", "time-slicing", 2),
    "MPS": Counted(sharing="mps", replicas=4),
    "MPS, renamed": Counted(sharing="mps", replicas=4, renamed=True),
    "MPS, many replicas": Counted(sharing="mps", replicas=4, one_replica=False),
    "single": Counted([HALVES, HALVES], "single"),
    "single, no MIG card": Counted([], "single"),
    "single, time-slicing": Counted([HALVES, HALVES], "single", "time-slicing", 2),
    "mixed": Counted([LAYOUT], "mixed"),
    "mixed, only MIG cards": Counted([LAYOUT, LAYOUT], "mixed"),
    "mixed, time-slicing, renamed": Counted([LAYOUT], "mixed", "time-slicing", 2, renamed=True),
}


def choose(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, *variables: str) -> None:
    for variable in variables:
        path_from(variable)
        if request.param == "stand-in":
            monkeypatch.delenv(variable)


@pytest.fixture(params=["real", "stand-in"])
def nvidia(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    choose(request, monkeypatch, nvidia_peers.PLUGIN_VARIABLE, nvidia_peers.DISCOVERY_VARIABLE)


@pytest.fixture(params=["real", "stand-in"])
def hami(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    choose(request, monkeypatch, peer_plugin.VARIABLE)


def bind(real: RealCluster, name: str, instance: Instance) -> None:
    """As a scheduler would, but to any instance. The pod stops only when its grace period ends."""
    profile = instance.profile
    record = encode([[Share(instance.card, profile.mib, cores_of(profile))]])
    entry: Json = {"containerIndex": 0, "deviceIndex": 0, "gpuUUID": instance.card, "profile": profile.name}
    entry["placement"] = {"start": instance.start, "size": profile.size}
    notes = {HAMI_ALLOCATED: record, HAMI_TO_ALLOCATE: record, MIG_RECORD: json.dumps([entry])}
    real.annotate_node("n1", HAMI_LOCK, f"{timestamp()},default,{name}")
    real.add(stopping_in(math.inf, pod(name, gpus=1, annotations=notes, spec={"nodeName": "n1"})))


@pytest.mark.usefixtures("nvidia")
@pytest.mark.parametrize("setup", SETUPS.values(), ids=SETUPS)
def test_names_labels_and_a_request_for_two(real: RealCluster, setup: Counted) -> None:
    """`add_nodes` compares the names and the labels."""
    (node,) = real.add_nodes("n1", mode=setup)
    resource = max(
        (name for name in node.stored()["status"]["allocatable"] if "." in name), key=node.allocatable
    )
    body = pod("p", spec={"nodeName": "n1"})
    body["spec"]["containers"][0]["resources"]["limits"][resource] = "2"
    real.add(body)

    if setup.refuses_two_replicas:
        assert f'for "{resource}": invalid request: {ONE_REPLICA_ONLY}; found 2' in real.rejection("p")
    else:
        assert real.misallocation(real.container("p")) == ""


@pytest.mark.usefixtures("hami")
def test_mig_card_lists_seven_slots_but_the_node_offers_the_split_count(real: RealCluster) -> None:
    (node,) = real.add_nodes("n1", mode="hami-mig", cards=1, slots=10)
    (card,) = json.loads(annotations_of(node.stored())[HAMI_REGISTER])
    whole: Json = {"id": card_id("n1", 0), "type": WITH_MIG.name, "devmem": WITH_MIG.mib, "devcore": 100}
    assert card == whole | {"health": True} | mig_fields()
    assert (card["count"], node.allocatable()) == (7, 10)


@pytest.mark.usefixtures("hami")
def test_card_refuses_an_overlap_but_the_plugin_shares_an_equal_instance(real: RealCluster) -> None:
    real.add_nodes("n1", mode="hami-mig", cards=1)
    half = Instance(card_id("n1", 0), MIG_3G, 4)
    bind(real, "a", half)
    assert real.container("a").instances == [half]
    assert entries_of(real.pod("a"))[0]["migUUID"] == half.uuid

    bind(real, "overlapping", Instance(half.card, MIG_1G, 6))
    assert "insufficient resources" in real.rejection("overlapping")
    bind(real, "equal", half)
    assert real.container("equal").instances == [half]
    assert real.overlaps()


@pytest.mark.usefixtures("hami")
def test_terminating_pod_fails_allocations_on_every_card_until_it_has_exited(real: RealCluster) -> None:
    real.add_nodes("n1", mode="hami-mig")
    bind(real, "a", Instance(card_id("n1", 0), MIG_3G, 4))
    real.node_of("a")
    real.delete("a", grace=4)
    bind(real, "early", Instance(card_id("n1", 1), MIG_1G, 0))
    assert CANNOT_DESTROY in real.rejection("early")

    wait_for("a to be gone", lambda: not real.api.find(PODS, "a"))
    bind(real, "late", late := Instance(card_id("n1", 0), MIG_1G, 6))
    assert real.container("late").instances == [late]


@pytest.mark.usefixtures("hami")
def test_write_to_a_pod_while_its_instance_is_created_fails_it(real: RealCluster) -> None:
    real.add_nodes("n1", mode="hami-mig", cards=1)
    bind(real, "p", Instance(card_id("n1", 0), MIG_1G, 0))

    def write_until_admitted() -> bool:
        annotate(real.api, body := real.pod("p"), {"seen": body["metadata"]["resourceVersion"]})
        return "startTime" in body["status"]

    wait_for("the kubelet to report", write_until_admitted)
    assert CANNOT_RECORD in real.rejection("p")
