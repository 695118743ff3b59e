"""MIG, HAMi's other vendors and counted devices, under a stock kube-scheduler."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest

from harness import objects, vendors
from harness.api import NODES, Json
from harness.gangs import POLICY_CRD, policy
from harness.hami_plugin import HamiPlugin, shares_of
from harness.koordinator import annotated_gang
from harness.live import Live, deletion, hold_of
from harness.objects import annotations_of
from harness.processes import Processes
from harness.side_records import instances_of
from harness.vendors import AMD, ASCEND, ASCEND_310P, ASCEND_910C, ASCEND_SOFT, BIREN, COUNTED, HYGON
from harness.vendors import ILUVATAR, MIG, MIG_RECORD, NVIDIA, VASTAI, Vendor
from test_webhook import PRIVILEGED, Webhook, container, pod as asking, variables

HOST = "kubernetes.io/hostname"


def on(node: str) -> Json:
    return {"nodeSelector": {HOST: node}}


def half(vendor: Vendor, name: str, priority: int = 0, **options: Any) -> Json:
    """A pod for half a card, or for a whole one of a vendor that shares none."""
    mib = 40000 if vendor.profiles else vendor.card_mib // 2
    cores = 0 if vendor.templates and not vendor.pod_annotations else 40
    return vendor.pod(name, mib=mib, cores=cores, priority=priority, **options)


def full_node(vendor: Vendor, node: str, *priorities: int) -> list[Json]:
    """Filled by pods that are called by the node and their place, two to a card where cards are shared."""
    per_card = 2 if vendor.memory else 1
    pods = [
        vendor.running(
            half(vendor, f"{node}-{place}", priority), node, [place // per_card], start=place % 2 * 4
        )
        for place, priority in enumerate(priorities)
    ]
    return [vendor.node(node, len(priorities) // per_card), *pods]


def instances(pod: Json) -> list[str]:
    return [f"{i['gpuUUID']} {i['profile']}@{i['placement']['start']}" for i in instances_of(pod)]


def test_each_vendors_pod_evicts_the_cheapest_victim_and_gets_its_place(live: Live) -> None:
    """The plugins' stand-ins also check the lock, and the annotations that they consume."""
    served = MIG, ASCEND, ASCEND_SOFT, HYGON, ILUVATAR, AMD, BIREN, VASTAI
    live.start(*(body for vendor in served for body in full_node(vendor, vendor.name, 30, 200, 20, 10)))
    pods = [half(vendor, f"for-{vendor}", 100, spec=on(vendor.name)) for vendor in served]
    live.add(*pods)
    live.check(evicted=[f"{vendor}-3" for vendor in served])
    for vendor, pod in zip(served, pods):
        record = vendor.record_of(pod, vendor.name, [1 if vendor.memory else 3], start=4)
        bound = live.pod(f"for-{vendor}")
        if record.pop(MIG_RECORD, None):
            assert instances(bound) == ["GPU-mig-1 3g.40gb@4"]
        assert record.items() <= annotations_of(bound).items()


def test_victims_are_those_that_overlap_a_placement_or_fill_a_module(live: Live) -> None:
    """The cheapest pods would free enough memory and enough chips, but in the wrong places."""
    small = [
        MIG.running(MIG.pod(f"slice-{start}", mib=10000, priority=priority), "n1", start=start)
        for start, priority in enumerate([10, 50, 50, 10, 20, 20, 10])
    ]
    chips = [
        ASCEND_910C.running(ASCEND_910C.pod(f"chip-{index}", priority=priority), "n2", [index])
        for index, priority in enumerate([50, 10, 10, 20])
    ]
    live.start(MIG.node("n1", 1), *small, ASCEND_910C.node("n2", 4), *chips)
    live.add(MIG.pod("p", mib=15000, priority=100), ASCEND_910C.pod("q", cards=2, priority=100))
    live.check(evicted=["slice-4", "slice-5", "chip-2", "chip-3"])
    assert instances(live.pod("p")) == ["GPU-n1-0 2g.20gb@4"]


def test_counted_devices_are_preempted_by_name_and_get_no_record(live: Live) -> None:
    for index, resource in enumerate(COUNTED):
        node = vendors.counted_node(f"n{index}", resource, 2)
        pods = (vendors.counted_pod(f"v{index}-{p}", resource, priority=p) for p in (10, 20))
        live.add(node, *(objects.running(pod, f"n{index}") for pod in pods))
    live.start(*(vendors.counted_pod(f"p{i}", resource, priority=100) for i, resource in enumerate(COUNTED)))
    live.check(evicted=[f"v{index}-10" for index in range(len(COUNTED))])
    for index in range(len(COUNTED)):
        assert not [key for key in annotations_of(live.pod(f"p{index}")) if key.startswith("hami.io/")]


def test_gangs_evict_for_all_members_or_for_none(live: Live) -> None:
    def gang(vendor: Vendor, size: int) -> Sequence[Json]:
        members = [half(vendor, f"{vendor}{index}", 100) for index in range(size)]
        annotated_gang(vendor.name, size, members)
        return members

    given = full_node(MIG, "m1", 10, 20) + full_node(MIG, "m2", 30, 11) + full_node(HYGON, "h", 10, 200)
    live.start(*given, *full_node(ASCEND, "a1", 10, 200), *full_node(ASCEND, "a2", 20, 12))
    live.add(*gang(MIG, 3), *gang(ASCEND, 2), *gang(HYGON, 2))
    live.wait_until_refused("hygon1", "1 of 2")
    live.check(evicted=["m1-0", "m1-1", "m2-1", "a1-0", "a2-1"], pending=["hygon0", "hygon1"])


def test_held_instance_survives_a_restart(live: Live) -> None:
    """The slices beside the victim's are free, but held."""
    tap = live.tap()
    live.kubelet.termination_delay = None
    small = MIG.running(MIG.pod("small", mib=10000, priority=10), "n1", start=6)
    live.start(MIG.node("n1", 1), MIG.running(half(MIG, "large", 200), "n1"), small, half(MIG, "p", 100))
    live.wait_until_terminating("small")
    hold = hold_of(live.pod("p"))
    live.restart_server()
    live.add(MIG.pod("thief", mib=10000))
    live.wait_until_refused("thief")
    restored = hold_of(live.pod("p"))
    # A hold is extended to its victim's deadline, which is known only after the eviction.
    assert restored == hold | {"expires": restored["expires"]} and restored["expires"] >= hold["expires"]
    live.kubelet.end("small")
    live.check(evicted=["small"], pending=["thief"])
    assert instances(live.pod("p")) == ["GPU-n1-0 3g.40gb@4"]
    assert len(tap.written(deletion())) == 1


def test_nobody_is_evicted_before_the_approval(live: Live) -> None:
    live.cluster.install_crds(POLICY_CRD)
    live.start(policy(mode="OnApproval"), *full_node(MIG, "m", 20, 10), *full_node(AMD, "a", 10, 20))
    evicted: list[str] = []
    for vendor, victim in ((MIG, "m-1"), (AMD, "a-0")):
        live.add(half(vendor, vendor.name, 100))
        plan = live.plan_for(victim)
        live.wait_until_refused(vendor.name, f"plan {plan} awaits approval")
        live.check(evicted=evicted, pending=[vendor.name])
        assert live.ctl("approve", plan).code == 0
        evicted.append(victim)
        live.check(evicted=evicted)


def test_quota_limits_each_vendor_in_its_own_unit(live: Live) -> None:
    node = objects.plain_node("n1")
    for vendor in (MIG, HYGON, ILUVATAR):
        vendor.add_to(node)
    live.start(node, vendors.quota({MIG.memory: 25000, ILUVATAR.memory: 40, HYGON.cores: 50}))
    within = MIG.pod("m1", mib=11000), ILUVATAR.pod("i1", mib=40 * 256), HYGON.pod("h1", mib=30000, cores=30)
    live.add(*within)
    live.check()
    # An instance counts with all of its memory.
    live.add(MIG.pod("m2", mib=1000), ILUVATAR.pod("i2", mib=256), HYGON.pod("h2", mib=100, cores=21))
    for name in ("m2", "i2", "h2"):
        live.wait_until_refused(name, "ResourceQuota")
    live.kubelet.finish("h1")
    live.check(pending=["m2", "i2"])


def test_one_vendors_trouble_leaves_the_others_on_the_node_working(live: Live) -> None:
    node = objects.plain_node("n1")
    for vendor in (NVIDIA, HYGON, ASCEND):
        vendor.add_to(node)
    registration = annotations_of(node)[HYGON.register]
    node["metadata"]["annotations"][HYGON.register] = "DCU-n1-0,4,lots:"
    live.kubelet.allocatable_delay = 0
    live.start(node)
    live.kubelet.stop_plugin("n1", ASCEND.count)
    live.api.wait_for(NODES, "n1", "without chips", lambda n: n["status"]["allocatable"][ASCEND.count] == "0")
    live.add(half(NVIDIA, "nvidia"))
    live.node_of("nvidia")
    live.add(half(HYGON, "hygon"), half(ASCEND, "ascend"))
    live.wait_until_refused("hygon", HYGON.register)
    live.wait_until_refused("ascend", ASCEND.word)
    live.annotate_node("n1", HYGON.register, registration)
    live.check(pending=["ascend"])
    live.kubelet.start_plugin("n1")
    live.check()


def test_what_is_malformed_or_not_served_is_named_and_harms_no_other_node(live: Live) -> None:
    nodes = {
        name: vendor.node(name, 1)
        for name, vendor in dict(a1=AMD, a2=AMD, m1=MIG, m2=MIG, m3=MIG, h1=HYGON, h2=HYGON).items()
    }
    nodes["a1"]["metadata"]["annotations"][AMD.register] = '[{"id":'
    bad_list = MIG.running(MIG.pod("bad-list", mib=100, priority=200), "m1")
    bad_list["metadata"]["annotations"][MIG_RECORD] = '[{"containerIndex":0}]'
    (card,) = json.loads(annotations_of(nodes["m2"])[MIG.register])
    card["migProfiles"][0]["placements"] = [{"start": -1, "size": 1}]
    MIG.add_to(nodes["m2"], [card])
    bad_record = HYGON.running(HYGON.pod("bad-record", mib=20000, cores=40, priority=200), "h1")
    bad_record["metadata"]["annotations"][HYGON.allocated] = "DCU-h1-0,DCU,much,40:;"
    live.add(*nodes.values(), bad_list, bad_record)
    live.start()
    broken = {"a1": AMD, "m1": MIG, "m2": MIG, "h1": HYGON}
    live.add(*(half(vendor, f"on-{node}", spec=on(node)) for node, vendor in broken.items()))
    live.add(*(half(vendor, vendor.name) for vendor in (AMD, MIG, HYGON)))
    live.add(HYGON.pod("two", spec={"containers": [HYGON.container(), AMD.container("other")]}))
    live.add(vendors.counted_pod("unserved", "cambricon.com/vmlu"))
    assert [live.node_of(name) for name in ("amd", "mig", "hygon")] == ["a2", "m3", "h2"]
    live.wait_until_refused("on-a1", AMD.register)
    live.wait_until_refused("on-m2", MIG.register)
    live.wait_for_log(f"bad-list.*{MIG_RECORD}")
    live.wait_for_log(f"bad-record.*{HYGON.allocated}")
    live.wait_until_refused("two", f"several vendors ({AMD.count}, {HYGON.count})")
    live.wait_until_refused("unserved", "cambricon.com/vmlu")
    assert "Cambricon devices" in live.ctl("explain", "unserved").out
    for name in ("on-m1", "on-h1"):
        live.wait_until_refused(name)


def test_follows_hamis_device_config(live: Live) -> None:
    chip = replace(ASCEND, templates={"small": 6000})
    hygon = replace(HYGON, unit_mib=4, settings={"memoryFactor": 4})
    live.kubelet.plugins.insert(0, HamiPlugin([chip, hygon]))
    live.add(vendors.device_config_map(vendors.device_config([chip, hygon])))
    live.start(hygon.add_to(chip.node("n1")), chip.pod("chip", mib=100), hygon.pod("hygon", mib=4000))
    live.check()
    assert '"temp":"small","memory":6000' in annotations_of(live.pod("chip"))[chip.chip_list]
    assert [share.mib for share in shares_of(live.pod("hygon"))] == [4000]


@pytest.fixture
def webhook(processes: Processes) -> Webhook:
    return Webhook(processes, *(vendor.node(vendor.name) for vendor in vendors.VENDORS))


def test_webhook_edits_as_hamis_does(webhook: Webhook) -> None:
    for limits, added in [
        ({ASCEND.count: 1}, {ASCEND.memory: "65536"}),
        ({ASCEND.count: 1, ASCEND.memory: 16385}, {ASCEND.memory: "32768"}),
        ({ASCEND.count: 1, ASCEND.memory: 32769}, {ASCEND.memory: "65536"}),
        ({ASCEND_310P.count: 2, ASCEND_310P.memory: 24576}, {ASCEND_310P.memory: "21527"}),
        (
            {ASCEND_910C.count: 1, ASCEND_910C.memory: 1},
            {ASCEND_910C.count: "2", ASCEND_910C.memory: "16384"},
        ),
        ({ILUVATAR.count: 3}, {ILUVATAR.cores: "300"}),
        *(({vendor.count: 1}, {}) for vendor in (ILUVATAR, HYGON, AMD, BIREN, VASTAI)),
    ]:
        assert webhook.added(limits) == added, limits
    soft = half(ASCEND_SOFT, "soft", spec={"containers": [ASCEND_SOFT.container(mib=100, cores=10)]})
    assert webhook.admit(soft)["containers"][0]["resources"]["limits"][ASCEND.memory] == "100"
    spec = webhook.admit(asking({ILUVATAR.count: 1}, container({}, "idle")))
    assert spec["schedulerName"] == "cardroom"
    assert variables(spec) == [["SOL_CONTINER_NAME=main"], []]


def test_webhook_refusals_name_the_field(webhook: Webhook) -> None:
    for body, names in [
        (asking({ASCEND.count: 1, ASCEND.cores: 10}), [ASCEND.cores, "hami-core"]),
        (asking({ASCEND.count: 1, ASCEND.memory: 65537}), [ASCEND.memory]),
        (asking({ASCEND.count: 2, ASCEND.memory: 100}), [ASCEND.count]),
        (asking({ASCEND_910C.count: 3}), [ASCEND_910C.count]),
        (asking({AMD.count: 1, AMD.cores: 0}), [AMD.cores]),
        (asking({AMD.count: 1, AMD.cores: 101}), [AMD.cores]),
        (asking({HYGON.count: 1, HYGON.memory: "4Gi"}), [HYGON.memory]),
        (asking({HYGON.count: 1}, PRIVILEGED), ["privileged"]),
        (asking({VASTAI.count: 1}, nodeName="vastai"), ["nodeName"]),
    ]:
        said = webhook.refusal(body)
        assert all(name in said for name in names), said
    unserved = webhook.ask(asking({"cambricon.com/vmlu": 1}, schedulerName="cardroom"))
    assert unserved["allowed"] and "Cambricon devices" in unserved["warnings"][0]
