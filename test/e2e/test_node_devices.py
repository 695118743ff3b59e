"""What a node's kubelet would admit, and which device plugin it runs, as read from a snapshot."""

import itertools
import json
from collections.abc import Mapping
from operator import attrgetter

import pytest

from harness import koordinator, objects, volcano_objects
from harness.api import Json
from harness.dialects import DIALECTS, HAMI, KOORDINATOR, VOLCANO, Dialect, stored
from harness.objects import GPU, GPU_CORES, GPU_MEMORY, GPU_MEMORY_PERCENTAGE, REST, card_id
from harness.programs import as_list, ctl, plan, victims_of

SHARE_MEMORY, SHARE_NUMBER = "volcano.sh/gpu-memory", "volcano.sh/gpu-number"


def asking(limits: Mapping[str, object], priority: int = 0) -> Json:
    return stored(koordinator.asking("p", {name: str(n) for name, n in limits.items()}), priority)


def decide(*bodies: Json) -> Json:
    return plan(*bodies)["default/p"]


def show(*arguments: str, bodies: list[Json]) -> str:
    ran = ctl(*arguments, "--snapshot", "-", stdin=as_list(bodies))
    assert (ran.code, ran.err) == (0, "")
    return " ".join(ran.out.split())


@pytest.mark.parametrize(
    ("d", "resource", "for_each"),
    [
        (HAMI, GPU, 1),
        (VOLCANO, volcano_objects.NUMBER, 1),
        (VOLCANO, volcano_objects.MEMORY, 1000),
        (KOORDINATOR, koordinator.MEMORY, 1000 << 20),
    ],
    ids=["hami", "volcano-count", "volcano-memory", "koordinator"],
)
def test_allocatable_below_the_registration_is_a_bound(d: Dialect, resource: str, for_each: int) -> None:
    def cluster(room_for: int) -> list[Json]:
        node, *rest = d.node("n1", 2)
        node["status"]["allocatable"][resource] = str(room_for * for_each)
        return [node, *rest, d.running("a", 1000, 10), d.running("b", 1000, 20, card=1)]

    assert decide(*cluster(3), d.pending("p", 1000))["outcome"] == "PLACE"
    assert victims_of(decide(*cluster(2), d.pending("p", 1000, 100))) == ["a"]
    refused = decide(*cluster(2), d.pending("p", 1000))
    assert refused["outcome"] == "UNSCHEDULABLE" and "its kubelet would reject" in refused["reason"]
    assert f"allocatable {resource}" in show("explain", "p", bodies=[*cluster(2), d.pending("p", 1000)])


def test_no_eviction_for_a_whole_gpu_beside_a_healthy_device_object_while_the_plugin_is_down() -> None:
    node, device = KOORDINATOR.node("n1", 1)
    node["status"]["allocatable"][GPU] = "0"
    cluster = [node, device, KOORDINATOR.running("low", 8000)]
    refused = decide(*cluster, asking({GPU: 1}, 100))
    assert refused["outcome"] == "UNSCHEDULABLE" and "its kubelet would reject" in refused["reason"]
    # The kubelet has no quarrel with a pod that does not ask that plugin for anything.
    assert victims_of(decide(*cluster, KOORDINATOR.pending("p", 16000, 100))) == ["low"]


def test_a_finished_init_container_keeps_its_slots_but_not_its_memory() -> None:
    def started(name: str) -> Json:
        body = HAMI.running(name, 1000, 10)
        body["spec"]["initContainers"] = [objects.container("init", gpus=2, mib=15000)]
        body["status"] = objects.running_status(body)
        both = "".join(f"{card_id('n1', card)},NVIDIA,15000,0:" for card in (0, 1))
        notes = body["metadata"]["annotations"]
        notes[objects.HAMI_ALLOCATED] = f"{both};{notes[objects.HAMI_ALLOCATED]}"
        return body

    node = objects.hami_node("n1", 2, slots=2)
    assert decide(node, started("a"), asking({GPU: 1}))["outcome"] == "PLACE"
    assert decide(node, started("a"), started("b"), asking({GPU: 1}))["outcome"] == "UNSCHEDULABLE"
    assert len(victims_of(decide(node, started("a"), started("b"), asking({GPU: 1}, 100)))) == 1


@pytest.mark.parametrize(
    ("d", "resource", "count"),
    [
        (HAMI, GPU_MEMORY, GPU),
        (HAMI, GPU_MEMORY_PERCENTAGE, GPU),
        (HAMI, GPU_CORES, GPU),
        (VOLCANO, volcano_objects.MEMORY, volcano_objects.NUMBER),
    ],
)
def test_part_of_a_card_without_a_count_is_invalid(d: Dialect, resource: str, count: str) -> None:
    cluster = [*d.node("n1", 1), d.running("a", 16000)]
    decision = decide(*cluster, asking({resource: 50}, 100))
    assert (decision["outcome"], decision["victims"]) == ("INVALID", [])
    assert f"spec.containers[0].resources.limits[{count}]: is missing" in decision["reason"]
    assert victims_of(decide(*cluster, asking({resource: 50, count: 1}, 100))) == ["a"]


# Each plugin's node of two cards, and a request that no other plugin serves.
PLUGINS: dict[str, tuple[list[Json], Mapping[str, object]]] = {
    "plain": ([objects.plain_node("n1", 2)], {}),
    "hami": (HAMI.node("n1", 2), {GPU: 1, GPU_MEMORY: 1000}),
    "volcano": (VOLCANO.node("n1", 2), {volcano_objects.NUMBER: 1, volcano_objects.MEMORY: 1000}),
    "volcano-gpu-share": ([objects.plain_node("n1")], {SHARE_MEMORY: 1000}),
    "koordinator": (KOORDINATOR.node("n1", 2), {koordinator.MEMORY: "1000Mi"}),
}
for amounts in ("capacity", "allocatable"):
    PLUGINS["volcano-gpu-share"][0][0]["status"][amounts] |= {SHARE_MEMORY: "32000", SHARE_NUMBER: "2"}


def moved(old: str, new: str) -> list[Json]:
    """Annotations and objects stay. The kubelet sets the old plugin's resources to 0, and no others."""
    (before, *left), (after, *added) = (json.loads(json.dumps(PLUGINS[name][0])) for name in (old, new))
    after["metadata"]["annotations"] |= before["metadata"]["annotations"]
    for name, amount in before["status"]["allocatable"].items():
        stays = name.startswith("koordinator.sh/") or name == SHARE_NUMBER
        for part in ("capacity", "allocatable"):
            after["status"][part].setdefault(name, amount if stays else "0")
    return [after, *left, *added]


# Koordinator's nodes run the plain plugin too, so nothing tells that pair apart.
MOVES = [pair for pair in itertools.permutations(PLUGINS, 2) if pair != ("koordinator", "plain")]


@pytest.mark.parametrize(("old", "new"), MOVES)
def test_a_node_speaks_the_dialect_of_the_plugin_that_runs(old: str, new: str) -> None:
    cluster = moved(old, new)
    listed = ctl("cards", "-o", "json", "--snapshot", "-", stdin=as_list(cluster)).json()
    assert [node["dialect"] for node in listed["nodes"]] == [new]
    assert decide(*cluster, asking(PLUGINS[new][1] or {GPU: 1}))["outcome"] == "PLACE"
    if old != "plain":
        assert decide(*cluster, asking(PLUGINS[old][1]))["outcome"] == "UNSCHEDULABLE"


def test_pods_of_the_old_plugin_keep_a_plain_node_closed() -> None:
    """The plain plugin takes their cards for free ones."""
    decision = decide(*moved("hami", "plain"), HAMI.running("a", 1000), asking({GPU: 1}, 100))
    assert (decision["outcome"], decision["victims"]) == ("UNSCHEDULABLE", [])


def test_time_sliced_replicas_are_not_taken_for_hamis_slots() -> None:
    (node,) = moved("hami", "plain")
    node["status"]["capacity"][GPU] = node["status"]["allocatable"][GPU] = "8"
    node["metadata"]["labels"] |= {"nvidia.com/gpu.count": "2", "nvidia.com/gpu.replicas": "4"}
    assert decide(node, HAMI.pending("p", 1000))["outcome"] == "UNSCHEDULABLE"


@pytest.mark.parametrize(
    ("old", "new", "count", "plugin"),
    [
        ("koordinator", "hami", GPU, "HAMi's device plugin"),
        ("koordinator", "volcano", volcano_objects.NUMBER, "Volcano's vGPU device plugin"),
        ("hami", "volcano", volcano_objects.NUMBER, "Volcano's vGPU device plugin"),
        ("volcano", "hami", GPU, "HAMi's device plugin"),
    ],
)
def test_a_node_whose_plugin_is_down_does_not_fall_back_to_the_old_one(
    old: str, new: str, count: str, plugin: str
) -> None:
    cluster = moved(old, new)
    cluster[0]["status"]["allocatable"][count] = "0"
    assert f"{plugin} is not ready" in decide(*cluster, asking(PLUGINS[old][1]))["reason"]


@pytest.mark.parametrize("d", DIALECTS, ids=attrgetter("name"))
def test_a_stored_rest_is_obeyed_and_shown(d: Dialect) -> None:
    def cluster(ended_ago: float, mib: int) -> list[Json]:
        node, *rest = d.node("n1", 1)
        record = {"until": objects.timestamp(ended_ago), "failures": 2, "cause": "no healthy\x1b devices"}
        node["metadata"]["annotations"][REST] = json.dumps(record)
        return [node, *rest, d.running("a", 8000), d.pending("p", mib, 100)]

    assert decide(*cluster(-600, 1000))["outcome"] == "UNSCHEDULABLE"
    for command in (["cards"], ["explain", "p"]):
        assert "rejected a GPU pod: no healthy\\x1b devices" in show(*command, bodies=cluster(-600, 1000))
    assert decide(*cluster(600, 1000))["outcome"] == "PLACE"
    assert "on probation" in show("cards", bodies=cluster(600, 1000))
    assert victims_of(decide(*cluster(600, 16000))) == ["a"]


def test_an_unreadable_rest_warns_and_is_no_rest() -> None:
    node = objects.hami_node("n1")
    node["metadata"]["annotations"][REST] = '{"until": "soon"}'
    ran = ctl("plan", "--snapshot", "-", stdin=as_list([node, HAMI.pending("p", 1000)]))
    assert "PLACE" in ran.out and REST in ran.err and "until" in ran.err
