"""Gangs within one rack, in every spelling, through `cardroomctl plan`."""

import json
from collections.abc import Callable, Sequence

import pytest

from harness.api import Json
from harness.dialects import HAMI
from harness.gangs import SPELLINGS
from harness.programs import as_list, by_pod, ctl, plan, victims_of

RACK = "example.com/rack"
# It makes the pods a gang that must, or else would like to, share a rack, and returns the other objects.
Spelling = Callable[[Sequence[Json], bool], list[Json]]


def cluster_object(api_version: str, kind: str, name: str, **spec: object) -> Json:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def kubernetes(pods: Sequence[Json], _required: bool) -> list[Json]:
    (body,) = SPELLINGS["kubernetes-1.37"]("g", len(pods), pods)
    body["spec"]["schedulingConstraints"] = {"topology": [{"key": RACK}]}
    return [body]


def own_affinity(pods: Sequence[Json], _required: bool) -> list[Json]:
    term = {"topologyKey": RACK, "labelSelector": {"matchLabels": {"job": "g"}}}
    for pod in pods:
        pod["metadata"]["labels"]["job"] = "g"
        pod["spec"]["affinity"] = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return SPELLINGS["koordinator-labels"]("g", len(pods), pods)


def koordinator(pods: Sequence[Json], required: bool) -> list[Json]:
    (body,) = SPELLINGS["koordinator-podgroup"]("g", len(pods), pods)
    gather = [{"layer": "RackLayer", "strategy": "MustGather" if required else "PreferGather"}]
    annotation = "gang.scheduling.koordinator.sh/network-topology-spec"
    body["metadata"]["annotations"][annotation] = json.dumps({"gatherStrategy": gather})
    layers = [
        {"topologyLayer": "RackLayer", "labelKey": [RACK]},
        {"topologyLayer": "NodeTopologyLayer", "parentTopologyLayer": "RackLayer"},
    ]
    version = "scheduling.koordinator.sh/v1alpha1"
    return [body, cluster_object(version, "ClusterNetworkTopology", "default", networkTopologySpec=layers)]


def hyper_node(name: str, tier: int, *within: tuple[str, Json]) -> Json:
    listed = [{"type": kind, "selector": selector} for kind, selector in within]
    return cluster_object("topology.volcano.sh/v1alpha1", "HyperNode", name, tier=tier, members=listed)


def volcano(pods: Sequence[Json], required: bool) -> list[Json]:
    (body,) = SPELLINGS["volcano"]("g", len(pods), pods)
    body["spec"]["networkTopology"] = {"mode": "hard" if required else "soft", "highestTierAllowed": 1}
    return [
        body,
        hyper_node("a", 1, ("Node", {"regexMatch": {"pattern": "^a[0-9]$"}})),
        hyper_node("b", 1, ("Node", {"labelMatch": {"matchLabels": {RACK: "b"}}})),
        hyper_node("top", 2, *[("HyperNode", {"exactMatch": {"name": name}}) for name in "ab"]),
    ]


def kai(pods: Sequence[Json], required: bool) -> list[Json]:
    (body,) = SPELLINGS["kai"]("g", len(pods), pods)
    level = "requiredTopologyLevel" if required else "preferredTopologyLevel"
    body["spec"]["topologyConstraint"] = {"topology": "net", level: RACK}
    return [body, cluster_object("kai.scheduler/v1alpha1", "Topology", "net", levels=[{"nodeLabel": RACK}])]


def kueue(pods: Sequence[Json], required: bool) -> list[Json]:
    annotation = f"kueue.x-k8s.io/podset-{'required' if required else 'preferred'}-topology"
    for pod in pods:
        pod["metadata"]["annotations"][annotation] = RACK
    return SPELLINGS["kueue"]("g", len(pods), pods)


WITH_A_WISH = [koordinator, volcano, kai, kueue]
ALL = [kubernetes, own_affinity, *WITH_A_WISH]


def racks(**priorities: int | None) -> list[Json]:
    """Nodes of one card, whose rack is their first letter. A pod of that priority has the card."""
    bodies = []
    for name, priority in priorities.items():
        (node,) = HAMI.node(name, 1)
        node["metadata"]["labels"][RACK] = name[0]
        bodies += (
            [node] if priority is None else [node, HAMI.running(f"on-{name}", 16000, priority, node=name)]
        )
    return bodies


def members(count: int = 2) -> list[Json]:
    return [HAMI.pending(f"p{index}", 16000, 100) for index in range(count)]


def nodes_of(decisions: dict[str, Json]) -> list[str]:
    return sorted(decision["node"] for decision in decisions.values())


@pytest.mark.parametrize("spell", ALL)
def test_victims_are_those_of_the_cheapest_rack(spell: Spelling) -> None:
    pods = members()
    decisions = plan(*racks(a0=10, a1=40, b0=10, b1=20), *spell(pods, True), *pods)
    assert victims_of(decisions["default/p0"]) == ["on-b0", "on-b1"]
    assert decisions["default/p0"]["provenOptimal"]


@pytest.mark.parametrize("spell", ALL)
def test_free_room_in_two_racks_does_not_do(spell: Spelling) -> None:
    pods = members()
    decisions = plan(*racks(a0=None, a1=200, b0=None, b1=200), *spell(pods, True), *pods)
    assert [one["outcome"] for one in decisions.values()] == ["UNSCHEDULABLE"] * 2


@pytest.mark.parametrize("spell", ALL)
def test_the_rest_of_a_gang_joins_its_running_member(spell: Spelling) -> None:
    pods = [HAMI.running("first", 16000, 100, node="a0"), *members(1)]
    decisions = plan(*racks(a0=None, a1=40, b0=None, b1=10), *spell(pods, True), *pods)
    assert victims_of(decisions["default/p0"]) == ["on-a1"]


@pytest.mark.parametrize("spell", WITH_A_WISH)
def test_a_preferred_rack_is_taken_if_it_costs_nothing(spell: Spelling) -> None:
    pods = members()
    wish = [*spell(pods, False), *pods]
    assert nodes_of(plan(*racks(a0=None, a1=10, b0=None, b1=None), *wish)) == ["b0", "b1"]
    assert nodes_of(plan(*racks(a0=None, a1=10, b0=None, b1=10), *wish)) == ["a0", "b0"]
    assert nodes_of(plan(*racks(a0=10, a1=40, b0=10, b1=20), *wish)) == ["a0", "b0"]
    assert nodes_of(plan(*racks(a0=10, a1=40, b0=10, b1=10), *wish)) == ["b0", "b1"]


def test_a_level_that_nothing_defines_is_named() -> None:
    pods = members()
    decision = plan(*racks(a0=None, a1=None), koordinator(pods, True)[0], *pods)["default/p0"]
    assert decision["outcome"] == "UNSCHEDULABLE"
    assert "RackLayer, which no ClusterNetworkTopology named default defines" in decision["reason"]


def test_nobody_is_evicted_on_an_unreadable_hyper_node() -> None:
    pods = members()
    others = volcano(pods, True)
    others[1]["spec"]["members"][0]["selector"]["regexMatch"]["pattern"] = "("
    snapshot = as_list([*racks(a0=10, a1=10, b0=10, b1=20), *others, *pods])
    ran = ctl("plan", "--snapshot", "-", "-o", "json", stdin=snapshot)
    assert "spec.members[0].selector.regexMatch.pattern" in ran.err
    decision = by_pod(ran)["default/p0"]
    assert (decision["outcome"], decision["victims"]) == ("UNSCHEDULABLE", [])
    assert "HyperNode a" in decision["reason"]


def with_subgroups(count: int, size: int, needed: int) -> list[Json]:
    """A Volcano gang within a block, whose subgroups each need a rack. Racks a to d are one block."""
    pods = members(count * size)
    (body,) = SPELLINGS["volcano"]("g", needed * size, pods)
    for index, pod in enumerate(pods):
        pod["metadata"]["labels"]["part"] = str(index % count)
    body["spec"]["networkTopology"] = {"highestTierAllowed": 2}
    policy: Json = {"name": "parts", "matchLabelKeys": ["part"], "subGroupSize": size, "minSubGroups": needed}
    body["spec"]["subGroupPolicy"] = [{**policy, "networkTopology": {"highestTierAllowed": 1}}]
    network = [hyper_node(rack, 1, ("Node", {"regexMatch": {"pattern": f"^{rack}"}})) for rack in "abcdefgh"]
    for block in ("abcd", "efgh"):
        network.append(
            hyper_node(block, 2, *[("HyperNode", {"exactMatch": {"name": rack}}) for rack in block])
        )
    return [body, *pods, *network]


@pytest.mark.parametrize(("priority", "victims"), [(None, 0), (10, 32)])
def test_many_subgroups_fill_the_best_block(priority: int | None, victims: int) -> None:
    nodes = {f"{rack}{index}": priority for rack in "abcdefgh" for index in range(8)} | {"a0": 20}
    decisions = plan(*racks(**nodes), *with_subgroups(16, 2, 16))
    assert len(decisions["default/p0"]["victims"]) == victims
    rack_of = [decisions[f"default/p{index}"]["node"][0] for index in range(32)]
    assert set(rack_of) == set("efgh")
    assert rack_of[:16] == rack_of[16:]


def test_only_whole_subgroups_count() -> None:
    gang = with_subgroups(2, 2, 1)
    decisions = plan(*racks(a0=10, a1=200, b0=10, b1=200), *gang)
    assert {one["outcome"] for one in decisions.values()} == {"UNSCHEDULABLE"}
    decisions = plan(*racks(a0=10, a1=10), *gang)
    assert [name for name, one in decisions.items() if one["node"]] == ["default/p0", "default/p2"]


def test_nobody_is_evicted_if_no_hyper_node_is_known() -> None:
    pods = members()
    decision = plan(*racks(a0=10, b0=10), volcano(pods, True)[0], *pods)["default/p0"]
    assert "must share a HyperNode, and none is known" in decision["reason"]
