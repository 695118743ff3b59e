"""One small cluster with every kind of device, for the tests of cardroomctl, the report and the metrics."""

from dataclasses import replace
from typing import Any

from . import objects
from .api import Json
from .dialects import stored
from .vendors import (
    AMD,
    ASCEND,
    ASCEND_SOFT,
    BIREN,
    HYGON,
    ILUVATAR,
    MIG,
    NVIDIA,
    VASTAI,
    Vendor,
    counted_node,
    counted_pod,
    device_config,
    device_config_map,
)

SMALL = "nvidia.com/mig-1g.10gb"
LARGE = "nvidia.com/mig-3g.40gb"
GAUDI = "habana.ai/gaudi"
# Only the device config tells this name.
RENAMED = replace(ILUVATAR, count="chips.example/vgpu")
REPLICAS = {
    "nvidia.com/gpu.product": "Tesla-T4-SHARED",
    "nvidia.com/gpu.count": "2",
    "nvidia.com/gpu.replicas": "4",
    "nvidia.com/gpu.sharing-strategy": "time-slicing",
    "cardroom.io/one-replica": "true",
}


def on(node: str) -> Json:
    """A spec for that node alone."""
    return {"nodeSelector": {"kubernetes.io/hostname": node}}


def replica(body: Json, priority: int = 10) -> Json:
    return objects.owned_by(stored(body, priority), "StatefulSet")


def tenant(
    vendor: Vendor, name: str, node: str, card: int = 0, *, start: int = 0, priority: int = 10, **asks: Any
) -> Json:
    return vendor.running(
        replica(vendor.pod(name, **asks), priority), node, [card], start=start, age_seconds=600
    )


def holder(name: str, node: str, resource: str, count: int = 1) -> Json:
    return objects.running(replica(counted_pod(name, resource, count)), node, age_seconds=600)


def static_mig_node(name: str) -> Json:
    """One card with four small instances and a large one, beside a whole card."""
    labels = {"nvidia.com/gpu.product": "NVIDIA-A100", f"{SMALL}.slices.gi": "1", f"{LARGE}.slices.gi": "3"}
    node = counted_node(name, SMALL, 4, gpus=1, labels=labels)
    for amounts in ("capacity", "allocatable"):
        node["status"][amounts][LARGE] = "1"
    return node


def half_down_node(name: str) -> Json:
    """Its plugin for Hygon's cards has stopped."""
    node = HYGON.add_to(NVIDIA.node(name, 1), 1)
    node["status"]["allocatable"][HYGON.count] = "0"
    return node


def running_objects() -> list[Json]:
    return [
        device_config_map(device_config([ASCEND, HYGON, RENAMED, AMD, BIREN, VASTAI])),
        MIG.node("dynamic", 2),
        tenant(MIG, "train", "dynamic", mib=30000),
        tenant(MIG, "probe", "dynamic", mib=5000, start=6),
        tenant(MIG, "giant", "dynamic", 1, mib=80000, priority=500),
        HYGON.add_to(NVIDIA.node("both", 1), 1),
        tenant(NVIDIA, "green", "both", mib=4000),
        tenant(HYGON, "red", "both", mib=8000, cores=100),
        half_down_node("limping"),
        AMD.node("instinct", 1),
        tenant(AMD, "rocm", "instinct", mib=8000, cores=30),
        ASCEND.node("atlas", 2),
        tenant(ASCEND, "npu", "atlas", mib=16384),
        ASCEND_SOFT.node("pliant", 1),
        RENAMED.node("tiangai", 1),
        replace(BIREN, slots=2).node("slotted", 1),
        tenant(BIREN, "seat", "slotted"),
        static_mig_node("fixed"),
        holder("bit", "fixed", SMALL),
        holder("chunk", "fixed", LARGE),
        objects.plain_node("sliced", 8, labels=REPLICAS),
        holder("turn", "sliced", objects.GPU),
        counted_node("habana-box", GAUDI, 2),
    ]


def pending_objects() -> list[Json]:
    pods = [
        MIG.pod("wants-instance", mib=35000, spec=on("dynamic")),
        HYGON.pod("wants-dcu", mib=1000, cores=10),
        AMD.pod("wants-amd", mib=1000, cores=10, annotations={AMD.model_filters[0]: "Instinct"}),
        ASCEND.pod("wants-chip", mib=100, annotations={ASCEND.id_filters[0]: ASCEND.card_id("atlas", 1)}),
        ASCEND_SOFT.pod("wants-soft", mib=100, cores=10),
        RENAMED.pod("wants-renamed", mib=1024),
        BIREN.pod("wants-slot"),
        counted_pod("wants-large", LARGE),
        counted_pod("wants-gaudi", GAUDI, 2),
        objects.pod("wants-replica", gpus=1, spec=on("sliced")),
        objects.pod("wants-replicas", gpus=2, spec=on("sliced")),
    ]
    return [stored(pod, 100) for pod in pods]


def every_device() -> list[Json]:
    return running_objects() + pending_objects()
