"""cardroomctl, the API and the metrics on the devices of DRA drivers."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest

from harness import dra, objects
from harness.api import Json
from harness.browser import Browser
from harness.dialects import terminating
from harness.processes import Processes
from harness.programs import Server, as_list, by_pod, ctl, ctl_on
from harness.replicas import metrics

THREE_URGENT = Path(__file__).parents[1] / "data" / "known-answers" / "dra-three-urgent-pods.yaml"
A100 = "NVIDIA A100-SXM4-80GB"
A10 = "NVIDIA A10"
GIB = 1 << 30
BROKEN = {"key": "example.com/broken", "effect": "NoSchedule"}


def whole(name: str, node: str, card: int, priority: int = 10) -> list[Json]:
    return dra.resident(name, priority, node, dra.request(), [dra.result(node, f"gpu-{card}")])


def share(name: str, node: str, gib: int, cores: int = 10) -> list[Json]:
    given = dra.share_result(node, f"{gib}Gi", cores)
    return dra.resident(name, 10, node, dra.share_request(f"{gib}Gi", cores), [given])


def part(name: str, node: str, profile: str, start: int) -> list[Json]:
    given = dra.result(node, dra.mig_name(profile, start))
    return dra.resident(name, 10, node, dra.mig_request(profile), [given])


def sharing(claim: str, node: str, card: int, *names: str) -> list[Json]:
    """Running pods, and last the one claim that they have."""
    pods = [objects.running(dra.pod(name, [claim], priority=10), node) for name in names]
    return [
        *pods,
        dra.allocated(dra.claim(claim, dra.request()), node, [dra.result(node, f"gpu-{card}")], pods),
    ]


def every_state() -> list[Json]:
    leaving = whole("leaving", "whole", 2)
    terminating(leaving[0])
    forgotten = dra.claim("forgotten", dra.request(), namespace="lab")
    return [
        *dra.classes(),
        *(objects.plain_node(name) for name in ("whole", "shared", "parted", "nics")),
        dra.gpu_slice("whole", 6),
        dra.nic_slice("whole", [0, 1]),
        dra.taint_rule("whole", dra.NVIDIA, "gpu-4", BROKEN),
        *whole("train", "whole", 0),
        *sharing("pair", "whole", 1, "left", "right"),
        *leaving,
        dra.allocated(forgotten, "whole", [dra.result("whole", "gpu-3")]),
        *dra.resident("router", 10, "whole", dra.request(dra.NIC), [dra.result("whole", "nic-0", dra.NIC)]),
        dra.shared_slice("shared"),
        *share("serve", "shared", 12, 30),
        *share("tiny", "shared", 3),
        *dra.mig_slices("parted"),
        *part("large", "parted", "3g.20gb", 4),
        *part("small", "parted", "1g.5gb", 0),
        dra.nic_slice("nics"),
    ]


def with_pending() -> list[Json]:
    both = dra.pod("both", ["gpu", "net"], priority=5)
    claims = [dra.claim("gpu", dra.request()), dra.claim("net", dra.request(dra.NIC, name="nic"))]
    return [*every_state(), *claims, both, *dra.claiming("chat", dra.share_request("6Gi", 20), priority=5)]


def cards_of(bodies: Sequence[Json], *flags: str) -> Json:
    return dict(ctl_on(bodies, "cards", *flags, "-o", "json").json())


def test_cards_draws_who_has_each_device() -> None:
    text = ctl_on(every_state(), "cards").text()
    assert (
        f"whole 6 x {A100}, dra #0 [{'A' * 24}] 81920 of 81920 MiB 100% cores gpu-0 A default/train" in text
    )
    assert f"#1 [{'A' * 12}{'B' * 12}] 81920 of 81920 MiB" in text
    assert "B default/right 40960 MiB 50% cores claim pair, shared by 2 pods, priority 10" in text
    assert f"#2 [{'~' * 24}]" in text
    assert "A lab/forgotten 81920 MiB 100% cores a claim with no pod here, no eviction frees it" in text
    assert f"#4 [{'/' * 24}] 0 of 81920 MiB gpu-4 tainted example.com/broken" in text
    assert "also 2 devices of dra.net, 1 in use: default/router" in text
    assert "15360 of 24576 MiB 40% cores hami-gpu-0" in text and "default/serve 12288 MiB 30% cores" in text
    assert "with partitions, dra #0 [AAA.........BBBBBBBBBBBB]" in text
    assert "3g.20gb at 4-7, priority 10 . free fits 1g.5gb, 2g.10gb" in text


def test_cards_counts_only_cards() -> None:
    listed = cards_of(every_state())
    assert [node["node"] for node in listed["nodes"]] == ["parted", "shared", "whole"]
    total = listed["summary"]["total"]
    counts = [total[f"{name}Count"] for name in ("card", "idle", "used", "terminating", "unusable")]
    assert counts == [8, 1, 6, 1, 1]
    parted = listed["nodes"][0]["cards"][0]
    assert [each["device"] for each in parted["partitions"] if each["free"]] == [
        *(dra.mig_name("1g.5gb", start) for start in (1, 2, 3)),
        dra.mig_name("2g.10gb", 2),
    ]


@pytest.mark.parametrize(
    "flags, nodes",
    [
        (["--model", "a10"], ["parted", "shared", "whole"]),
        (["--model", "80gb"], ["whole"]),
        (["--only", "idle"], ["whole"]),
        (["--only", "over-committed"], []),
        (["-n", "lab"], ["whole"]),
        (["-n", "other"], []),
    ],
)
def test_cards_filters(flags: list[str], nodes: list[str]) -> None:
    assert [node["node"] for node in cards_of(every_state(), *flags)["nodes"]] == nodes


def test_cards_shows_what_is_wrong() -> None:
    watcher = dra.resident(
        "watcher", 0, "n1", dra.request(adminAccess=True), [dra.result("n1", "gpu-1") | {"adminAccess": True}]
    )
    bodies = [
        *dra.classes(),
        *(objects.plain_node(name) for name in ("n1", "n2", "n3")),
        dra.gpu_slice("n1"),
        *whole("a", "n1", 0),
        *whole("b", "n1", 0),
        *watcher,
        dra.resource_slice("n2", dra.NVIDIA, [dra.gpu("n2", 0)], parts=2),
        *dra.mig_slices("n3"),
        *part("c", "n3", "2g.10gb", 0),
        *part("d", "n3", "1g.5gb", 1),
    ]
    text = ctl_on(bodies, "cards").text()
    assert "2 cards are over-committed on n1, n3" in text and "!!!" in text
    assert "not ready: it is in a pool that lacks some of its slices" in text
    assert "default/watcher 0 MiB admin access" in text
    assert cards_of(bodies, "n1")["summary"]["total"]["idleCount"] == 1


def test_a_card_without_memory_is_shown_in_percent() -> None:
    driver = "gpu.example.com"
    card = dra.device("card-0", capacity={"shares": "4"}) | {"allowMultipleAllocations": True}
    given = dra.result("n1", "card-0", driver, consumed={"shares": "1"})
    bodies = [
        dra.device_class(driver),
        objects.plain_node("n1"),
        dra.resource_slice("n1", driver, [card]),
        *dra.resident("a", 0, "n1", dra.request(driver, capacity={"shares": "1"}), [given]),
    ]
    assert f"1 x {driver}, dra #0 [{'A' * 6}{'.' * 18}] 25 of 100 %" in ctl_on(bodies, "cards").text()
    assert ctl_on(bodies, "usage", "-o", "json").json()["room"][0]["partlyFreeShareMillis"] == 750


@pytest.mark.parametrize("product, profile, share", [(A100, "1g.10gb", 143), ("NVIDIA A30", "1g.6gb", 250)])
def test_a_mig_instance_made_in_advance_is_a_part_of_a_card(product: str, profile: str, share: int) -> None:
    attributes = {"type": "mig", "profile": profile, "productName": product}
    instances = [dra.device(f"mig-{index}", attributes, {"memory": "5Gi"}) for index in range(3)]
    bodies = [
        *dra.classes(),
        objects.plain_node("n1"),
        dra.resource_slice("n1", dra.NVIDIA, [*instances, dra.gpu("n1", 1)]),
        *dra.resident("a", 0, "n1", dra.mig_request(profile), [dra.result("n1", "mig-0")]),
        *dra.claiming("p", dra.mig_request(profile, 3), priority=1),
    ]
    assert by_pod(ctl_on(bodies, "plan", "-o", "json"))["default/p"]["cost"]["gpuShareMillis"] == share
    total = ctl_on(bodies, "usage", "-o", "json").json()["total"]
    assert (total["running"]["gpuShareMillis"], total["pending"]["gpuShareMillis"]) == (share, 3 * share)
    usage = ctl_on(bodies, "usage").text()
    assert "What is left, in MIG instances and replicas" in usage and f"{profile} 2 devices on n1" in usage
    summary = cards_of(bodies, "--only", "used")["summary"]
    assert [totals["cardCount"] for totals in (*summary["models"], summary["total"])] == [3, 1, 1]


def test_usage_counts_claims() -> None:
    nic_only = dra.claiming("switch", dra.request(dra.NIC))
    usage = ctl_on([*with_pending(), *nic_only], "usage", "-o", "json").json()
    models = {row["name"]: row["running"] for row in usage["models"]}
    assert models[A100] == {
        "podCount": 4,
        "gpuShareMillis": 4000,
        "memoryBytes": 320 * GIB,
        "coresPercent": 400,
    }
    assert models[A10] == {"podCount": 2, "gpuShareMillis": 625, "memoryBytes": 15 * GIB, "coresPercent": 40}
    lab = usage["namespaces"][1]
    assert (lab["name"], lab["running"]["podCount"], lab["running"]["gpuShareMillis"]) == ("lab", 0, 1000)
    pending = usage["total"]["pending"]
    assert (pending["podCount"], pending["gpuShareMillis"]) == (2, 1250)
    room = {row["model"]: row for row in usage["room"]}
    assert [room[A100][name] for name in ("cardCount", "idleCount", "unusableCount")] == [6, 1, 1]
    assert (room[A10]["partOfCard"]["memoryBytes"], room[A10]["partOfCard"]["coresPercent"]) == (9 * GIB, 60)
    assert room["NVIDIA A100-SXM4-40GB"]["partOfCard"]["memoryBytes"] == 9856 << 20

    assert "lab" not in ctl_on(every_state(), "usage", "-n", "default").text()


def test_the_used_and_the_free_partitions_of_a_card_add_up_to_it() -> None:
    bodies = [*dra.classes(), objects.plain_node("n1"), *dra.mig_slices("n1"), *part("a", "n1", "1g.5gb", 0)]
    usage = ctl_on(bodies, "usage", "-o", "json").json()
    assert usage["total"]["running"]["gpuShareMillis"] == 143
    assert usage["room"][0]["partlyFreeShareMillis"] == 857


def test_usage_finds_stranded_room() -> None:
    bodies = [*dra.classes(), objects.plain_node("n1"), dra.shared_slice("n1"), *share("a", "n1", 18)]
    (card,) = ctl_on(bodies, "usage", "-o", "json", "--all").json()["strandedCards"]
    assert card["cardId"] == f"{dra.HAMI}/n1/hami-gpu-0"
    assert (card["stranded"]["cause"], card["stranded"]["gpuShareMillis"]) == ("CARD_MEMORY", 250)


def test_plan_says_which_claim_gets_which_device() -> None:
    text = ctl_on(with_pending(), "plan").text()
    assert "default/both 5 PLACE whole gpu-5 for gpu, nic-1 for net" in text
    assert "default/chat 5 PLACE shared hami-gpu-0 (cores 20, memory 6Gi)" in text
    in_full = "default/net gets dra.net/whole/nic-1 for its request nic"
    assert in_full in ctl_on(with_pending(), "plan", "-o", "wide").text()
    assert in_full in ctl_on(with_pending(), "explain", "both").text()

    chat = by_pod(ctl_on(with_pending(), "plan", "-o", "json"))["default/chat"]
    assert (chat["dialect"], chat["cards"]) == ("dra", [f"{dra.HAMI}/shared/hami-gpu-0"])
    (claim,) = chat["claims"]
    assert (claim["podClaim"], claim["claim"]) == ("chat", "default/chat")
    assert [(d["request"], d["shared"], d["consumedCapacity"]) for d in claim["devices"]] == [
        ("gpu", True, {"cores": "20", "memory": "6Gi"})
    ]


def replicas(bodies: list[Json]) -> list[Json]:
    return [objects.owned_by(body, "ReplicaSet") if body["kind"] == "Pod" else body for body in bodies]


def from_template(name: str, node: str, card: int) -> list[Json]:
    """Its template is not in the cluster, so only its claim tells what a replacement asks for."""
    pod = objects.running(dra.pod(name, templates=["gone"], priority=10), node)
    pod["status"]["resourceClaimStatuses"] = [{"name": "gone", "resourceClaimName": f"{name}-x"}]
    claim = dra.allocated(
        dra.claim(f"{name}-x", dra.request()), node, [dra.result(node, f"gpu-{card}")], [pod]
    )
    claim["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"], "controller": True}
    ]
    return [pod, claim]


def by_resource(name: str, node: str, card: int) -> list[Json]:
    """It asked for an extended resource, for which a scheduler made a claim."""
    pod, claim = from_template(name, node, card)
    del pod["spec"]["resourceClaims"], pod["status"]["resourceClaimStatuses"]
    pod["spec"]["containers"] = [objects.container(gpus=1)]
    mapping = {"containerName": "main", "resourceName": objects.GPU, "requestName": "gpu"}
    pod["status"]["extendedResourceClaimStatus"] = {
        "resourceClaimName": f"{name}-x",
        "requestMappings": [mapping],
    }
    claim["metadata"]["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
    return [pod, claim]


def gpu_nodes(**cards: int) -> list[Json]:
    nodes = [body for name, n in cards.items() for body in (objects.plain_node(name), dra.gpu_slice(name, n))]
    return [*dra.classes(extended=objects.GPU), *nodes]


def drained(bodies: Sequence[Json], *flags: str) -> dict[str, str]:
    """Each pod's device, or else its fate."""
    answer = ctl_on(bodies, "plan", "--drain", "n1", *flags, "-o", "json").json()
    devices = {each["pod"]: ",".join(each["cards"]) for each in answer["decisions"]}
    return {
        pod["pod"].removeprefix("default/"): devices.get(pod["pod"], "").removeprefix(f"{dra.NVIDIA}/")
        or pod["fate"]
        for pod in answer["pods"]
    }


def test_drain_moves_every_kind_of_claim_and_gives_no_device_twice() -> None:
    pods = [
        *whole("named", "n1", 0),
        *from_template("templated", "n1", 1),
        *by_resource("extended", "n1", 2),
        *sharing("pair", "n1", 3, "left", "right"),
    ]
    places = drained([*gpu_nodes(n1=4, n2=4), *replicas(pods)])
    assert places.pop("left") == places["right"]
    assert sorted(places.values()) == [f"n2/gpu-{card}" for card in range(4)]

    places = drained([*gpu_nodes(n1=4, n2=2), *replicas(pods)])
    assert places.pop("left") == places["right"]
    assert sorted(places.values()) == ["NO_PLACE", "NO_PLACE", "n2/gpu-0", "n2/gpu-1"]


def test_a_replacement_gets_its_claim_from_todays_template() -> None:
    pod = replicas(from_template("web", "n1", 0))
    bodies = [*gpu_nodes(n1=3, n2=2), *pod]
    assert drained([*bodies, dra.template("gone", dra.request(count=2))])["web"].count("n2/gpu-") == 2
    larger = [*bodies, dra.template("gone", dra.request(count=3))]
    assert drained(larger) == {"web": "NO_PLACE"}
    answers = [ctl_on(each, "defrag", "--cards", "3", "-o", "json").json() for each in (bodies, larger)]
    assert [answer["outcome"] for answer in answers] == ["MOVE", "UNSCHEDULABLE"]


def test_drain_leaves_a_pod_pinned_by_one_that_stays() -> None:
    agent, worker, claim = sharing("pair", "n1", 0, "agent", "worker")
    bodies = [*gpu_nodes(n1=1, n2=1), objects.owned_by(agent, "DaemonSet"), *replicas([worker]), claim]
    assert drained(bodies) == {"agent": "STAYS", "worker": "NO_PLACE"}


def test_drain_frees_the_claims_of_victims() -> None:
    pods = [*whole("high", "n1", 0, 100), *whole("low", "n2", 0, 1), *whole("stays", "n3", 0, 200)]
    pods[0]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "n2"}
    assert drained([*gpu_nodes(n1=1, n2=1, n3=2), *replicas(pods)]) == {"high": "n2/gpu-0", "low": "n3/gpu-1"}


def moves_of(answer: Json) -> list[tuple[int, str, str]]:
    return [(move["step"], move["pod"].removeprefix("default/"), move["node"]) for move in answer["moves"]]


GOALS = [["--cards", "2"], ["--for", "big"]]


def fragmented(*movable: Json) -> list[Json]:
    """Those pods have one of the two cards of n1."""
    big = dra.claiming("big", dra.request(count=2))
    return [*gpu_nodes(n1=2, n2=2), *movable, *whole("bare", "n2", 0), *big]


@pytest.mark.parametrize("goal", GOALS, ids=" ".join)
@pytest.mark.parametrize("pod", [whole, from_template, by_resource])
def test_defrag_moves_a_pod_with_its_claim(pod: Callable[..., list[Json]], goal: list[str]) -> None:
    answer = ctl_on(fragmented(*replicas(pod("web", "n1", 1))), "defrag", *goal, "-o", "json").json()
    assert (answer["outcome"], answer["provenOptimal"], moves_of(answer)) == (
        "MOVE",
        True,
        [(1, "web", "n2")],
    )
    assert sorted(answer["cards"]) == [f"{dra.NVIDIA}/n1/gpu-{card}" for card in (0, 1)]
    (move,) = answer["moves"]
    assert (move["fromCards"], move["cards"]) == ([f"{dra.NVIDIA}/n1/gpu-1"], [f"{dra.NVIDIA}/n2/gpu-1"])


def test_defrag_moves_the_pods_of_one_claim_together_or_says_why_not() -> None:
    left, right, claim = sharing("pair", "n1", 0, "left", "right")
    stuck = ctl_on(fragmented(*replicas([left]), right, claim), "defrag", "--for", "big").text()
    assert "No moves would make room" in stuck and "it has no controller to create it again" in stuck
    assert "the free room of all nodes comes to 2 cards" in stuck

    answer = ctl_on(
        fragmented(*replicas([left, right]), claim), "defrag", "--for", "big", "-o", "json"
    ).json()
    assert moves_of(answer) == [(1, "left", "n2"), (1, "right", "n2")]


def test_defrag_puts_claims_back_after_a_rehearsal_that_fails() -> None:
    """The pods of n1 are cheaper, but the one free card elsewhere takes only one of them."""
    pods = [*whole("a", "n1", 0, 1), *whole("b", "n1", 1, 1), *whole("c", "n2", 0, 50)]
    for body in pods[::2]:
        body["spec"]["nodeSelector"] = {"spare": "true"}
    bodies = [
        *gpu_nodes(n1=2, n2=2),
        objects.plain_node("n3", labels={"spare": "true"}),
        dra.gpu_slice("n3", 1),
    ]
    answer = ctl_on([*bodies, *replicas(pods)], "defrag", "--cards", "2", "-o", "json").json()
    assert (answer["node"], moves_of(answer), answer["provenOptimal"]) == ("n2", [(1, "c", "n3")], True)


def test_defrag_frees_shared_and_partitioned_cards_whole() -> None:
    bodies = [
        *dra.classes(),
        *(objects.plain_node(name) for name in ("s1", "s2", "m1", "m2")),
        *(dra.shared_slice(name) for name in ("s1", "s2")),
        *(body for name in ("m1", "m2") for body in dra.mig_slices(name)),
        *replicas([*share("a", "s1", 4), *share("b", "s2", 8)]),
        *replicas([*part("c", "m1", "3g.20gb", 0), *part("d", "m2", "1g.5gb", 0)]),
    ]
    answer = ctl_on(bodies, "defrag", "--cards", "1", "--model", "40gb", "-o", "json").json()
    assert (answer["cards"], moves_of(answer)) == ([f"{dra.NVIDIA}/m2/gpu-0"], [(1, "d", "m1")])
    text = ctl_on(bodies, "defrag", "--cards", "1", "-l", "kubernetes.io/hostname in (s1,s2)").text()
    assert "1 move would free 1 whole card on s1 (hami-gpu-0 (cores 100, memory 24Gi))" in text


def test_defrag_says_why_a_claim_is_refused() -> None:
    remote = dra.resource_slice("fabric", dra.NIC, [dra.device("nic-0")])
    remote["spec"] |= {"nodeName": "", "allNodes": True}
    slip = dra.claiming("slip", dra.request(where=[f"device.attributes['{dra.NVIDIA}'].product == 'a'"]))
    bodies = [*gpu_nodes(n1=1), remote, *slip, *dra.claiming("far", dra.request(dra.NIC))]
    assert "the device has no attribute `product`" in ctl_on(bodies, "defrag", "--for", "slip").text()
    assert "is not local to one node" in ctl_on(bodies, "defrag", "--for", "far").text()


def test_defrag_does_not_add_up_the_cards_of_two_drivers() -> None:
    tpu = dra.resource_slice("n1", "tpu.example.com", [dra.device("tpu-0")])
    bodies = [*gpu_nodes(n1=1, n2=1), tpu, objects.plain_node("plain", 2)]
    assert ctl_on(bodies, "defrag", "--cards", "2", "-o", "json").json()["node"] == "plain"


@pytest.fixture
def server(processes: Processes) -> Server:
    snapshot = processes.folder / "cluster.json"
    snapshot.write_text(as_list(with_pending()))
    return Server(processes, "--snapshot", snapshot, "--metrics-listen", "127.0.0.1:0")


def test_a_server_holds_binds_and_forgets_devices(server: Server) -> None:
    def shared_card() -> Json:
        return dict(
            ctl("cards", "shared", "--server", server.address, "-o", "json").json()["nodes"][0]["cards"][0]
        )

    reserved = server.call("Scheduler/Reserve", {"pod": {"name": "chat"}})
    (claim,) = reserved["decision"]["placements"][0]["claims"]
    assert claim["devices"][0]["consumed_capacity"] == {"cores": "20", "memory": "6Gi"}
    assert [shared_card()[name]["memoryBytes"] // GIB for name in ("used", "held", "free")] == [15, 6, 3]
    held = ctl("usage", "--server", server.address, "-o", "json").json()["total"]["held"]
    assert (held["podCount"], held["gpuShareMillis"]) == (1, 250)
    events = ctl("watch", "--server", server.address, "--no-follow").text()
    assert "default/chat fits on shared (hami-gpu-0 (cores 20, memory 6Gi))" in events

    assert server.call("Scheduler/Bind", {"pod": "chat", "node": "shared"})["placement"]["claims"] == [claim]
    assert [shared_card()[name]["memoryBytes"] // GIB for name in ("used", "held", "free")] == [21, 0, 3]

    gone = [
        {"kind": "ResourceClaim", "name": "lab/forgotten"},
        {"kind": "ResourceSlice", "name": f"shared-{dra.HAMI}-0"},
        {"kind": "DeviceTaintRule", "name": "whole-gpu-4"},
    ]
    server.call("Cluster/DeleteObjects", {"objects": gone})
    total = ctl("cards", "--server", server.address, "-o", "json").json()["summary"]["total"]
    assert (total["cardCount"], total["idleCount"]) == (7, 3)


def test_a_pod_that_names_only_a_class_is_not_left_to_its_scheduler(server: Server) -> None:
    pod = objects.pod("by-class")
    pod["spec"]["containers"][0]["resources"] = {
        "limits": {f"deviceclass.resource.kubernetes.io/{dra.NVIDIA}": "1"}
    }
    sent = {"json": json.dumps(pod)}
    reserved = server.call("Scheduler/Reserve", {"pod": sent, "filter_offer": {"nodes": ["whole"]}})
    (claim,) = reserved["decision"]["placements"][0]["claims"]
    (mapping,) = claim["extended_resources"]
    assert (mapping["container"], mapping["device_class"]) == ("main", dra.NVIDIA)


def test_metrics(server: Server) -> None:
    found = metrics(server)

    def value(name: str, node: str) -> float:
        (only,) = (
            v for key, v in found.items() if key.startswith(f"cardroom_dra_{name}{{") and f'"{node}"' in key
        )
        return only

    names = ["cards", "cards_idle", "cards_unusable", "cards_used", "cards_without_pod", "other_devices_used"]
    assert [value(name, "whole") for name in names] == [6, 1, 1, 4, 1, 1]
    assert (value("cards_used", "shared"), value("memory_used_bytes", "shared")) == (0.625, 15 * GIB)
    assert value("other_devices", "nics") == 1


@pytest.fixture(scope="module")
def browser(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Browser]:
    with contextlib.closing(Browser(tmp_path_factory.mktemp("profile"))) as chromium:
        yield chromium


def test_the_report_draws_devices_and_plans(browser: Browser, tmp_path: Path) -> None:
    page = tmp_path / "report.html"
    page.write_text(ctl_on(every_state(), "report").out)
    browser.open(page)
    details = dict(browser.each(".card-name, .tenant", "[e.dataset.name, e.title]"))
    assert f"{dra.NVIDIA}/whole/gpu-4, {A100}" in details["whole #4"]
    assert "tainted example.com/broken" in details["whole #4"]
    assert "with partitions, fits 1g.5gb, 2g.10gb" in details["parted #0"]
    assert "3g.20gb on slices 4-7" in details["default/large"]
    assert "40960 MiB on whole #1, 50% cores, claim pair, shared by 2 pods" in details["default/left"]
    assert details["lab/forgotten (a claim with no pod here)"].endswith("no eviction frees it")
    assert "also 2 devices of dra.net, 1 in use" in browser.each(".remark")

    page.write_text(ctl("report", "--snapshot", THREE_URGENT).out)
    browser.open(page)
    for name, victims, card, size in (
        ("urgent-mig", ["slice-4", "slice-6"], "mig-1 #0", "20096 MiB"),
        ("urgent-share", ["notebook"], "share-2 #0", "12288 MiB"),
        ("urgent-whole", ["train-20"], "whole-1 #1", "81920 MiB"),
    ):
        position = browser.each(".entry-name").index(f"default/{name}") + 1
        browser.find(f"#pending-list > :nth-child({position}) > .entry").click()
        assert sorted(browser.each(".tenant.victim", "e.dataset.name")) == [f"default/{v}" for v in victims]
        assert browser.each(".card.place .card-name", "e.dataset.name") == [card]
        assert browser.text(".arrival") == f"↑ default/{name} goes here, {size}"
    assert browser.messages() == []
