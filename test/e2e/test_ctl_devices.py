"""cardroomctl on counted devices, on HAMi's dynamic MIG and on its other vendors."""

import json
from pathlib import Path

import pytest

from harness import objects
from harness.api import Json
from harness.device_cluster import (
    GAUDI,
    LARGE,
    REPLICAS,
    SMALL,
    every_device,
    holder,
    running_objects,
    static_mig_node,
    tenant,
)
from harness.dialects import stored, terminating
from harness.processes import Processes
from harness.programs import Server, as_list, by_pod, ctl, ctl_on
from harness.vendors import (
    ASCEND,
    ASCEND_910C,
    ASCEND_SOFT,
    HYGON,
    MIG,
    NVIDIA,
    VENDORS,
    Vendor,
    counted_node,
    counted_pod,
)


def shown(*arguments: str) -> str:
    return ctl_on(every_device(), *arguments).text()


def test_cards_draws_a_mig_card_by_its_slices() -> None:
    text = shown("cards", "dynamic")
    assert "2 x NVIDIA A100-SXM4-80GB in MIG mode" in text
    assert "#0 [BBBBBBBBBBBB......AAA...] 50000 of 81000 MiB" in text
    assert "B default/train 40000 MiB 42% cores 3g.40gb at 0-3, priority 10" in text
    assert (
        text.count(". free fits") == 1 and "no profile" not in text and ". free fits 1g.10gb, 2g.20gb" in text
    )


def test_cards_shows_slices_that_are_leaving_shared_or_unknown() -> None:
    leaving = terminating(tenant(MIG, "a", "n1", mib=20000))
    twice = [tenant(MIG, name, "n1", mib=1, start=2) for name in "bc"]
    unknown = tenant(MIG, "d", "n1", 1, mib=1)
    del unknown["metadata"]["annotations"]["hami.io/vgpu-mig-allocations"]
    text = ctl_on([MIG.node("n1"), leaving, *twice, unknown], "cards").out
    assert "[~~~~~~!!!...............]" in text and "OVER-COMMITTED" in text
    assert f"[{'?' * 24}]" in text


def test_cards_names_families_and_counted_devices() -> None:
    text = shown("cards")
    assert "NVIDIA cards #0 [AAAAAA..................] 4000 of 16000 MiB" in text
    assert "DCU cards #0 [AAAAAA..................] 8000 of 32000 MiB" in text
    assert (
        f"{SMALL}, 0.143 cards each [AAAAAA..................] 1 of 4 devices A default/bit 1 device" in text
    )
    assert "nvidia.com/gpu, 0.25 cards each, at most one for a container" in text
    assert "8 x Tesla-T4-SHARED, plain" in text and "8 whole GPUs" not in text
    assert "1 of 2 slots Biren-slotted-0 A default/seat 1 slot" in text


def test_cards_closes_only_the_family_that_is_down() -> None:
    text = shown("cards", "limping")
    assert "partly usable" in text and f"NVIDIA cards #0 [{'.' * 24}]" in text
    assert f"DCU cards #0 [{'/' * 24}]" in text


def test_totals_keep_parts_apart_from_cards() -> None:
    text = shown("cards", "--summary")
    assert " all 11 15 " in text
    assert text.endswith(
        f"Tesla-T4-SHARED 1 8 7 0.25 cards {SMALL} 1 4 3 0.143 cards {LARGE} 1 1 0 0.429 cards"
    )
    listed = ctl_on(every_device(), "cards", "--only=used", "--model=mig-", "-o", "json").json()
    assert [node["node"] for node in listed["nodes"]] == ["fixed"]
    assert listed["summary"]["total"]["cardCount"] == 1


def test_plan_says_what_each_pod_gets() -> None:
    text = shown("plan")
    assert "dynamic #0 GPU-dynamic-0 3g.40gb on slices 4-7" in text
    assert f"fixed 1 x {LARGE}" in text and f"habana-box 2 x {GAUDI}" in text
    assert "sliced 1 x nvidia.com/gpu (part of a card)" in text
    wide = shown("plan", "-o", "wide")
    assert "3g.40gb on slices 4-7 (40000 MiB, 42% cores)" in wide and "(1 MiB" not in wide
    assert "on dynamic: #0 GPU-dynamic-0 3g.40gb on slices 4-7" in shown("explain", "wants-instance")
    assert "on sliced: 1 x nvidia.com/gpu (part of a card)" in shown("explain", "wants-replica")

    decisions = by_pod(ctl_on(every_device(), "plan", "-o", "json"))
    (share,) = decisions["default/wants-instance"]["shares"]
    assert share["instance"] == {"profile": "3g.40gb", "firstSlice": 4, "sliceCount": 4}
    assert decisions["default/wants-gaudi"]["deviceCounts"] == {GAUDI: 2}


def test_plan_lists_every_instance_and_every_name() -> None:
    both = counted_pod("both", SMALL, 2, gpus=1)
    both["spec"]["containers"][0]["resources"]["limits"][LARGE] = "1"
    bodies = [MIG.node("n1", 1), static_mig_node("n2"), MIG.pod("pair", cards=2, mib=40000), both]
    text = ctl_on(bodies, "plan").text()
    assert "3g.40gb on slices 0-3, #0 GPU-n1-0 3g.40gb on slices 4-7" in text
    assert f"1 whole GPU, 2 x {SMALL}, 1 x {LARGE}" in text
    assert list(by_pod(ctl_on(bodies, "plan", "-o", "json"))["default/both"]["deviceCounts"]) == [
        SMALL,
        LARGE,
    ]


def test_watch_names_the_devices(processes: Processes, tmp_path: Path) -> None:
    (tmp_path / "cluster.json").write_text(as_list(every_device()))
    server = Server(processes, "--snapshot", tmp_path / "cluster.json")
    for name in ("wants-instance", "wants-gaudi"):
        server.call("Scheduler/Reserve", {"pod": {"name": f"default/{name}"}, "allow_preemption": True})
    text = ctl("watch", "--no-follow", "--server", server.address).text()
    assert "on dynamic (#0 GPU-dynamic-0 3g.40gb on slices 4-7) by evicting default/probe" in text
    assert f"fits on habana-box (2 x {GAUDI})." in text
    held = ctl("cards", "dynamic", "habana-box", "--server", server.address).text()
    assert "[AAAAAAAAAAAA++++++~~~+++]" in held and f"[{'+' * 24}]" in held


def test_usage_counts_parts_of_cards_as_such() -> None:
    usage = ctl_on(running_objects(), "usage", "-o", "json").json()
    shares = {row["name"]: row["running"]["gpuShareMillis"] for row in usage["models"]}
    assert (shares[SMALL], shares[LARGE], shares["Tesla-T4-SHARED"]) == (143, 429, 250)
    room = {row["model"]: row for row in usage["room"]}
    assert (room[SMALL]["wholeCards"], room[SMALL]["partOfCard"]["cardCount"]) == (None, 3)
    assert room["Tesla-T4-SHARED"]["partOfCard"]["cardCount"] == 1
    assert room[GAUDI]["wholeCards"]["cardCount"] == 2

    cards, parts = shown("usage").split("What is left, in MIG instances and replicas")
    assert SMALL not in cards.partition("What is left")[2]
    assert f"{SMALL} 0.143 cards 4 3 0 0 0 of 1" in parts and f"{SMALL} 3 devices on fixed" in parts
    assert "a slot of a shared card on slotted" in parts


def test_usage_strands_the_slices_that_no_profile_covers() -> None:
    usage = ctl_on(running_objects(), "usage", "-o", "json").json()
    (room,) = [row for row in usage["room"] if row["model"] == MIG.model]
    assert (room["partlyFreeShareMillis"], room["partOfCard"]["memoryBytes"]) == (250, 20000 << 20)
    assert [(part["cause"], part["gpuShareMillis"]) for part in room["stranded"]] == [("CARD_SLICES", 125)]


def test_usage_offers_only_templates_of_a_chip_that_is_split_by_them() -> None:
    for vendor, mib in ((ASCEND, 32768), (ASCEND_SOFT, 49152)):
        bodies = [vendor.node("n1", 1), tenant(vendor, "a", "n1", mib=16384)]
        (room,) = ctl_on(bodies, "usage", "-o", "json").json()["room"]
        assert room["partOfCard"]["memoryBytes"] == mib << 20


def defrag(bodies: list[Json], *flags: str) -> Json:
    return dict(ctl_on(bodies, "defrag", *flags, "-o", "json").json())


def test_defrag_means_the_commonest_whole_cards_that_pass() -> None:
    bodies = [
        ASCEND.node("chips", 4),
        NVIDIA.node("nvidia", 2),
        HYGON.node("dcu", 1, labels={"pool": "small"}),
        counted_node("gaudi", GAUDI, 3),
        MIG.node("mig", 8),
        objects.plain_node("replicas", 8, labels=REPLICAS),
    ]
    for flag, node in (
        ("--selector=!pool", "chips"),
        ("--model=L40S", "nvidia"),
        ("--model=gaudi", "gaudi"),
        ("--model=A100", "mig"),
        ("--model=T4", ""),
        ("--selector=pool=small", "dcu"),
    ):
        assert defrag(bodies, "--cards=1", flag)["node"] == node, flag
    assert defrag(bodies, "--cards=5")["node"] == "mig"


def scattered(vendor: Vendor) -> list[Json]:
    """Either node can be emptied into the other."""
    pods = [tenant(vendor, "a", "n1", mib=3072, cores=0), tenant(vendor, "b", "n2", mib=3072, priority=20)]
    return [vendor.node("n1", 2), vendor.node("n2", 2), *pods]


@pytest.mark.parametrize("vendor", VENDORS, ids=str)
def test_defrag_and_drain_move_a_vendors_pod(vendor: Vendor) -> None:
    (move,) = defrag(scattered(vendor), "--cards=2")["moves"]
    assert (move["pod"], move["node"]) == ("default/a", "n2")
    assert bool(move["shares"][0]["instance"]) == bool(vendor.profiles)
    assert by_pod(ctl_on(scattered(vendor), "plan", "--drain=n1", "-o", "json"))["default/a"]["node"] == "n2"


@pytest.mark.parametrize("resource", [SMALL, GAUDI])
def test_defrag_and_drain_move_the_holder_of_a_counted_device(resource: str) -> None:
    bodies = [counted_node("n1", resource, 2), counted_node("n2", resource, 2)]
    bodies += [holder("a", "n1", resource), holder("b", "n2", resource)]
    assert f"n2 1 x {resource}" in ctl_on(bodies, "plan", "--drain=n1").text()
    (move,) = defrag([*bodies, stored(counted_pod("p", resource, 2))], "--for=default/p")["moves"]
    assert move["deviceCounts"] == {resource: 1}
    assert defrag(bodies, "--cards=2")["outcome"] == ("MOVE" if resource == GAUDI else "UNSCHEDULABLE")


def planned(folder: Path, node: Json, manifest: Json) -> Json:
    (folder / "pod.json").write_text(json.dumps(manifest))
    (decision,) = by_pod(ctl_on([node], "plan", "-f", folder / "pod.json", "-o", "json")).values()
    return decision


@pytest.mark.parametrize("vendor", VENDORS, ids=str)
def test_a_manifest_gets_its_vendors_defaults(vendor: Vendor, tmp_path: Path) -> None:
    pod = vendor.pod("p", mib=1024)
    shares = planned(tmp_path, vendor.node("n1"), pod)["shares"]
    assert len(shares) == (2 if vendor is ASCEND_910C else 1)
    if vendor.memory:
        assert shares[0]["memoryBytes"] == vendor.share(pod["spec"]["containers"][0])[0] << 20


def test_a_manifest_with_counted_devices_or_a_refused_request(tmp_path: Path) -> None:
    assert planned(tmp_path, static_mig_node("n1"), counted_pod("p", SMALL, 2))["deviceCounts"] == {SMALL: 2}
    refused = planned(tmp_path, ASCEND.node("n1"), ASCEND.pod("p", cards=2, mib=1024))
    assert refused["outcome"] == "INVALID" and "several chips come only whole" in refused["reason"]
