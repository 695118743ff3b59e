"""The gauges for counted devices, for HAMi's dynamic MIG and for its other vendors."""

import contextlib
from collections.abc import Iterator

import pytest

from harness.device_cluster import GAUDI, SMALL, running_objects
from harness.processes import Processes
from harness.programs import Server, as_list
from harness.replicas import metrics


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    with contextlib.closing(Processes(tmp_path_factory.mktemp("server"))) as processes:
        (processes.folder / "cluster.json").write_text(as_list(running_objects()))
        yield Server(
            processes, "--snapshot", processes.folder / "cluster.json", "--metrics-listen", "127.0.0.1:0"
        )


def values(found: dict[str, float], name: str, *labels: str) -> list[float]:
    return [
        value
        for series, value in found.items()
        if series.startswith(name + "{") and all(label in series for label in labels)
    ]


def test_counted_devices(server: Server) -> None:
    found = metrics(server)
    for node, resource, allocatable, used in (
        ("fixed", SMALL, [4], [1]),
        ("sliced", "nvidia.com/gpu", [8], [1]),
        ("habana-box", GAUDI, [2], [0]),
        ("fixed", "nvidia.com/gpu", [], []),
    ):
        labels = f'node="{node}"', f'resource="{resource}"'
        assert values(found, "cardroom_counted_devices_allocatable", *labels) == allocatable
        assert values(found, "cardroom_counted_devices_used", *labels) == used


def test_mig_instances_have_the_cores_of_their_records(server: Server) -> None:
    found = metrics(server, "hami=current")
    assert values(found, "hami_node_gpu_mig_instance_info") == [1, 1, 1]
    place = "GPU-dynamic-0", 'profile="1g.10gb"', 'placement_start="6"', 'placement_size="1"'
    assert values(found, "hami_node_gpu_mig_instance_info", *place) == [1]
    assert values(found, "hami_gpu_core_allocated_ratio", "GPU-dynamic-0") == [43 + 15]
    assert values(found, "hami_vgpu_core_allocated_ratio", 'pod="train"') == [43]
    assert values(found, "hami_vgpu_memory_allocated_bytes", 'pod="train"') == [40000 << 20]
    assert values(metrics(server, "hami=legacy"), "nodeGPUMigInstance", 'migname="1g.10gb@6"') == [1]


def test_amds_cores_are_a_percentage_only_under_the_current_names(server: Server) -> None:
    current, legacy = metrics(server, "hami=current"), metrics(server, "hami=legacy")
    for name, old_name, percent, units in (
        ("hami_gpu_core_limit_ratio", "GPUDeviceCoreLimit", 100, 208),
        ("hami_gpu_core_allocated_ratio", "GPUDeviceCoreAllocated", 30, 62),
        ("hami_vgpu_core_allocated_ratio", "vGPUCoreAllocated", 30, 62),
    ):
        assert (values(current, name, "AMD-"), values(legacy, old_name, "AMD-")) == ([percent], [units])


def test_a_card_without_memory_has_only_its_slots(server: Server) -> None:
    found = metrics(server, "hami=current")
    assert values(found, "hami_gpu_shared_count", "Biren-") == [1]
    for name in ("hami_gpu_memory_limit_bytes", "hami_gpu_memory_allocated_bytes"):
        assert values(found, name, "Biren-") == [0]
    assert values(found, "hami_node_gpu_memory_allocated_ratio", "Biren-") == []
