"""What cardroomctl says of a pod that fits nowhere, or that has a scheduling gate."""

import pytest

from harness import objects
from harness.api import Json
from harness.dialects import HAMI, stored
from harness.programs import ctl_on, plan


def nodes(spec: Json = {}) -> list[Json]:
    """Of the GPU nodes, `near` has the more room. `spec` is that of both."""
    near = objects.hami_node("near", 2, labels={"pool": "a", "zone": "x"}) | {"spec": spec}
    near["status"]["allocatable"]["example.com/nic"] = "1"
    far = objects.hami_node("far", 1, card_mib=4000, labels={"pool": "b"}) | {"spec": spec}
    return [objects.plain_node("cpu", labels={"pool": "c"}), far, near]


def affinity(*terms: dict[str, list[str]]) -> Json:
    listed = [
        {
            "matchExpressions": [
                {"key": key, "operator": "In", "values": values} for key, values in term.items()
            ]
        }
        for term in terms
    ]
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": listed}}
    return {"affinity": {"nodeAffinity": rule}}


def with_nics(count: int) -> Json:
    pod = objects.pod("p", mib=1000)
    pod["spec"]["containers"][0]["resources"]["limits"]["example.com/nic"] = str(count)
    return pod


TAINTED = {"taints": [{"key": "team", "value": "vision", "effect": "NoSchedule"}]}
MISSES: dict[str, tuple[Json, Json, str]] = {
    "selector": (
        objects.pod("p", mib=8000, spec={"nodeSelector": {"pool": "c"}}),
        {},
        "needs pool=c, but the node has a",
    ),
    "label": (
        objects.pod("p", mib=8000, spec={"nodeSelector": {"rack": "1"}}),
        {},
        "needs rack=1, but the node has no such label",
    ),
    "affinity": (
        objects.pod("p", mib=8000, spec=affinity({"pool": ["d"], "rack": ["1"]}, {"zone": ["y", "z"]})),
        {},
        "needs zone in (y,z), but the node has x",
    ),
    "taint": (objects.pod("p", mib=8000), TAINTED, "needs a toleration for the taint team=vision"),
    "cordon": (objects.pod("p", mib=8000), {"unschedulable": True}, "the node is cordoned"),
    "too few cards": (objects.pod("p", gpus=3, mib=1000), {}, "needs 3 cards; the node has 2"),
    "memory": (objects.pod("p", mib=20000), {}, "needs 20000 MiB; the roomiest card has 16000"),
    "extended": (with_nics(2), {}, "needs 2 of example.com/nic; the node has 1 free"),
    "taint and memory": (
        objects.pod("p", mib=20000),
        TAINTED,
        "needs a toleration for the taint team=vision; also needs 20000 MiB; the roomiest card has 16000",
    ),
}


@pytest.mark.parametrize("name", MISSES)
def test_nearest_miss(name: str) -> None:
    pod, spec, lacks = MISSES[name]
    bodies = [*nodes(spec), stored(pod)]
    assert f"Nearest miss near: {lacks} No plan" in ctl_on(bodies, "explain", "p").text()


def test_nearest_miss_names_the_nodes_model() -> None:
    pod = stored(objects.pod("p", mib=8000, annotations={"nvidia.com/use-gputype": "H100"}))
    said = ctl_on([objects.plain_node("cpu"), objects.hami_node("near"), pod], "explain", "p").text()
    assert "Nearest miss near: " in said and "; the node has NVIDIA L40S No plan" in said


def test_pod_that_fits_has_no_miss() -> None:
    assert "Nearest miss" not in ctl_on([*nodes(), HAMI.pending("p", 8000)], "explain", "p").text()


def test_gated_pod_is_listed_with_its_gates_and_takes_no_room() -> None:
    gated = HAMI.pending("gated", 16000, 100)
    gated["spec"]["schedulingGates"] = [{"name": "kueue.x-k8s.io/admission"}, {"name": "example.com/data"}]
    bodies = [*HAMI.node("n1", 1), gated, HAMI.pending("p", 16000)]
    decisions = plan(*bodies)
    assert [(pod, d["node"]) for pod, d in decisions.items()] == [("default/gated", ""), ("default/p", "n1")]
    assert decisions["default/gated"]["reasons"][0]["code"] == "GATED"
    for command in (["plan"], ["explain", "gated"]):
        assert "gates kueue.x-k8s.io/admission, example.com/data" in ctl_on(bodies, *command).text()
